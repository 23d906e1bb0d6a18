"""The models on offer, with what the user needs to know to choose one."""

from dataclasses import dataclass, replace
from typing import Literal

from termchat.core.loading import Remote, RemoteModel
from termchat.core.text import byte_size
from termchat.models.catalog.catalog import ModelEntry
from termchat.models.catalog.starters import EMBEDDER, STARTERS, Ability, Starter, best_starter
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.workspace import Workspace
from termchat.store.state import State

_ABILITIES = {"sees": "images", "thinks": "thinking", "tools": "tools"}


@dataclass(frozen=True)
class ModelRow:
    """A line of the model picker: a model, or a way to get one."""

    kind: Literal["local", "remote", "download", "repository", "browse"]
    name: str
    source: str = ""
    size: int = 0
    quantisation: str = ""
    context: int = 0
    vision: bool = False
    verdict: fit.Verdict | None = None
    note: str = ""
    preferred: bool = False
    entry: ModelEntry | None = None
    abilities: tuple[Ability, ...] = ()
    """What a starter can do."""


@dataclass(frozen=True)
class ModelListing:
    rows: list[ModelRow]
    problems: list[str]
    memory: FreeMemory


def local_listing(workspace: Workspace, resolver: ModelResolver) -> ModelListing:
    """List the user's models, last used first, and then the starters that they lack."""
    state, memory, scan = workspace.state.read(), resolver.free_memory(), workspace.catalog.scan()
    rank = {name: place for place, name in enumerate(state.recent_models)}
    entries = sorted(scan.entries, key=lambda e: rank.get(e.name, rank.get(e.alias, len(rank))))
    rows = [local_row(entry, resolver, memory, state) for entry in entries]
    best = None if rows else best_starter(memory)
    owned = {row.name.partition(":")[0] for row in rows}
    with_embedder = resolver.lacks_embedder()
    rows += [
        _starter(each, memory, preferred=each is best, with_embedder=with_embedder)
        for each in STARTERS
        if each.reference.partition(":")[0] not in owned
    ]
    return ModelListing(rows, scan.problems, memory)


def local_row(
    entry: ModelEntry, resolver: ModelResolver, memory: FreeMemory, state: State | None = None
) -> ModelRow:
    header = entry.header
    needs, verdict = resolver.assess(entry, memory, state)
    return ModelRow(
        "local",
        entry.name,
        source=entry.source,
        size=entry.size,
        quantisation=header.quantisation,
        context=header.context,
        vision=entry.mmproj is not None,
        verdict=verdict,
        note=f"Needs {byte_size(needs.total)} of the {byte_size(memory.total)} free, "
        f"with a context of {needs.context:,}.",
        entry=entry,
    )


def remote_rows(remote: Remote, embedder: str) -> list[ModelRow]:
    """List a remote's models, but for the config's `embedder`: few servers mark one as such."""
    from termchat.remote.discovery import list_models

    note = f"Runs on {remote.name}: the conversation is sent there."
    names = (RemoteModel(remote, model).name for model in list_models(remote))
    return [ModelRow("remote", name, "remote", note=note) for name in names if name != embedder]


def repository_rows(reference: str, resolver: ModelResolver) -> list[ModelRow]:
    """List each quantisation that a hub repository has."""
    from termchat.models.pull import variants

    memory = resolver.free_memory()
    return [
        replace(
            _download(each.reference, "hub", each.size, memory, each.default),
            quantisation=each.quantisation,
            note=_conversion(each.original, each.size) if each.original else "",
        )
        for each in variants(reference)
    ]


def _starter(
    starter: Starter, memory: FreeMemory, *, preferred: bool, with_embedder: bool
) -> ModelRow:
    can = ", ".join(
        f"{name}: {'yes' if key in starter.abilities else 'no'}" for key, name in _ABILITIES.items()
    )
    note = f"{starter.description}. {can.capitalize()}."
    if starter.converted:
        note += f"\n{_conversion(starter.size, starter.converted)}"
    if with_embedder:
        note += f"\nWith it comes a {byte_size(EMBEDDER.size)} model that {EMBEDDER.description}."
    row = _download(starter.reference, "starter", starter.size, memory, preferred)
    return replace(row, note=note, abilities=starter.abilities)


def _conversion(original: int, kept: int) -> str:
    return (
        f"Downloads the {byte_size(original)} original, and keeps a {byte_size(kept)} conversion."
    )


def _download(name: str, source: str, size: int, memory: FreeMemory, preferred: bool) -> ModelRow:
    return ModelRow(
        "download",
        name,
        source,
        size,
        quantisation=name.partition(":")[2],
        verdict=fit.verdict(fit.rough_estimate(size), memory),
        preferred=preferred,
    )
