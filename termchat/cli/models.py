"""The commands that get, list, show and remove models."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import click

from termchat.cli.output import say
from termchat.cli.progress import ProgressPrinter
from termchat.core.errors import TermchatError
from termchat.core.sampling import SAMPLING
from termchat.core.text import byte_size, counted, one_line, valid_unicode
from termchat.models.catalog.catalog import Catalog, ModelEntry
from termchat.models.catalog.locations import OWN
from termchat.models.catalog.starters import EMBEDDER, is_starter
from termchat.models.gguf.checks import USABLE
from termchat.models.memory.free import FreeMemory
from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.pull import pull as pull_model
from termchat.runtime.workspace import Flags, Workspace
from termchat.system.folders import Folders

_LONGEST_LINE = 2000
_json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@click.argument("reference", metavar="[REPO[:QUANT]]", required=False)
@click.option(
    "--embedder/--no-embedder",
    default=None,
    help=f"Get the model that {EMBEDDER.description} ({byte_size(EMBEDDER.size)}), or leave it "
    "out. By default it comes with a starter.",
)
def pull(reference: str | None, embedder: bool | None) -> None:
    """Download a model, or import a safetensors checkpoint.

    Takes a repository on the hub, the address of its page, or a local folder. Without QUANT it
    takes Q4_K_M, or the nearest there is; a checkpoint is imported as Q8_0. Run it again to carry
    on after an interruption.
    """
    if reference is None and not embedder:
        raise click.UsageError("Name a model to pull, or give --embedder.")
    if reference is not None:
        click.echo(name := _pull(reference))
        if embedder is None and is_starter(name):
            _add_embedder()
    if embedder:
        click.echo(_pull(EMBEDDER.reference))


def _pull(reference: str) -> str:
    folder = Folders.locate().models
    had = {entry.name for entry in Catalog(folder).entries(USABLE) if entry.source == OWN}
    with ProgressPrinter(sys.stderr) as progress:
        name = pull_model(reference, folder, progress)
    if name in had:
        say(f"{name} was here already. To get a newer upload, termchat models rm it first.")
    return name


def _add_embedder() -> None:
    """Fetch the embedder too, unless the user has one. The starter is of use without it."""
    try:
        if ModelResolver(Workspace(Flags())).lacks_embedder():
            say(f"With it comes a {byte_size(EMBEDDER.size)} model that {EMBEDDER.description}.")
            _pull(EMBEDDER.reference)
    except TermchatError as error:
        say(f"{error.message} To search by meaning, run termchat pull --embedder later.")


@click.group(invoke_without_command=True)
@_json_flag
@click.pass_context
def models(context: click.Context, as_json: bool) -> None:
    """List the models on this machine, including other programs'."""
    if context.invoked_subcommand:
        return
    workspace = Workspace(Flags())
    resolver, scan = ModelResolver(workspace), workspace.catalog.scan(USABLE)
    memory = resolver.free_memory()
    facts = [_facts(entry, resolver, memory) for entry in scan.entries]
    if as_json:
        click.echo(json.dumps(facts, indent=2))
    elif facts:
        heading = ("NAME", "SIZE", "QUANT", "CONTEXT", "VISION", "FIT", "KIND", "SOURCE")
        rows = [heading, *map(_row, facts)]
        only_chat = all(entry.header.kind == "chat" for entry in scan.entries)
        _print_table([(*row[:-2], row[-1]) for row in rows] if only_chat else rows)
    else:
        click.echo("No models yet. Get one with termchat pull, or in the app.", err=True)
    for problem in scan.problems:
        click.echo(f"Not listed: {one_line(problem, _LONGEST_LINE)}", err=True)


@models.command()
@click.argument("model")
@_json_flag
@click.pass_context
def show(context: click.Context, model: str, as_json: bool) -> None:
    """Describe a model, and the memory it needs."""
    workspace = Workspace(Flags())
    resolver, entry = ModelResolver(workspace), workspace.catalog.find(model, USABLE)
    facts = _facts(entry, resolver, memory := resolver.free_memory())
    if as_json or (context.parent and context.parent.params["as_json"]):
        click.echo(json.dumps(facts | {"template": entry.header.template}, indent=2))
        return
    sampling = (f"{name} {SAMPLING[name].show(value)}" for name, value in facts["sampling"].items())
    needs = facts["memory"]
    parts = ", ".join(f"{part} {byte_size(size)}" for part, size in needs.items() if size)
    total = byte_size(sum(needs.values()))
    _print_table(
        [
            ("Name", entry.name),
            ("File", str(entry.path)),
            ("Projector", str(entry.mmproj or "none")),
            ("Source", entry.source),
            ("Kind", entry.header.kind),
            ("Architecture", entry.header.architecture),
            ("Parameters", f"{entry.header.parameters:,}"),
            ("Quantisation", entry.header.quantisation),
            ("Size", byte_size(entry.size)),
            ("Trained context", f"{entry.header.context:,}"),
            ("Chat template", "its own" if entry.header.template else "none"),
            ("Sampling", ", ".join(sampling) or "no recommendation"),
            ("Memory", f"{total} for {counted(facts['default_context'], 'token')} ({parts})"),
            ("Fit", f"{facts['fit']}; {byte_size(memory.total)} is free"),
        ]
    )


@models.command("rm")
@click.argument("model")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def remove(model: str, yes: bool) -> None:
    """Delete a model from termchat's own folder."""
    catalog = Workspace(Flags()).catalog
    found = catalog.locate(model)
    size = sum(path.stat().st_size for path in catalog.files_to_remove(found) if path.exists())
    what = f"{one_line(found.name)} ({byte_size(size)})"
    if yes or click.confirm(f"Delete {what}?", err=True):
        catalog.remove(found)
        click.echo(f"Deleted {what}.", err=True)
    else:
        raise click.exceptions.Exit(1)


def _facts(entry: ModelEntry, resolver: ModelResolver, memory: FreeMemory) -> dict[str, Any]:
    header = entry.header
    needs, verdict = resolver.assess(entry, memory)
    return {
        "name": valid_unicode(entry.name),
        "path": str(entry.path),
        "mmproj": str(entry.mmproj) if entry.mmproj else None,
        "source": entry.source,
        "kind": header.kind,
        "size": entry.size,
        "architecture": header.architecture,
        "parameters": header.parameters,
        "quantisation": header.quantisation,
        "context": header.context,
        "sampling": dict(header.sampling),
        "default_context": needs.context,
        "memory": {
            "weights": needs.weights,
            "context": needs.state,
            "compute": needs.compute,
            "projector": needs.projector,
        },
        "fit": verdict,
    }


def _row(facts: dict[str, Any]) -> tuple[str, ...]:
    size, context = byte_size(facts["size"]), f"{facts['context']:,}"
    vision = "yes" if facts["mmproj"] else "no"
    return (
        facts["name"],
        size,
        facts["quantisation"],
        context,
        vision,
        facts["fit"],
        facts["kind"],
        facts["source"],
    )


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[one_line(cell, _LONGEST_LINE) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
