"""The flags that several commands share, made from the parameter tables."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.message import DocumentPart
from termchat.core.parameters import Parameter, Table, Value
from termchat.core.passages import READ_CHOICES
from termchat.core.sampling import SAMPLING
from termchat.core.text import valid_unicode
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.settings.mcp_files import load_mcp_file
from termchat.store.settings.personas import PersonaLibrary, system_prompt
from termchat.system.folders import Folders

_F = TypeVar("_F", bound=Callable[..., Any])
_Decorator = Callable[[Any], Any]
_FROM_FILES = ("grammar", "schema")
_USUAL_SAMPLING = {"temperature", "max_tokens", "seed", "schema"}
_FLAG_NAMES = {"batch": "batch-size"}  # --batch is a file of questions
_PATH = click.Path(path_type=Path, readable=False)


class _Attachable(click.Path):
    """A path, which a shell can complete, or a web address."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from termchat.media.web import path_or_address

        return path_or_address(value)


class SectionedOption(click.Option):
    """An option that `--help` lists under a heading."""

    def __init__(self, *args: Any, section: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rare = SAMPLING.keys() - _USUAL_SAMPLING
        shown = (param for param in self.get_params(ctx) if param.name not in rare)
        _write_sections(ctx, formatter, ((getattr(p, "section", "Options"), p) for p in shown))


def _write_sections(
    ctx: click.Context,
    formatter: click.HelpFormatter,
    params: Iterable[tuple[str, click.Parameter]],
) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for title, param in params:
        if record := param.get_help_record(ctx):
            sections.setdefault(title, []).append(record)
    for title, records in sections.items():
        with formatter.section(title):
            formatter.write_dl(records)


def _show_sampling_help(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        params = {param.name: param for param in ctx.command.params}
        grouped = ((row.group, params[row.name]) for row in SAMPLING.values())
        _write_sections(ctx, formatter := ctx.make_formatter(), grouped)
        click.echo(formatter.getvalue(), nl=False)
        ctx.exit()


def engine_flags(command: _F) -> _F:
    """Add the flags of the app, `run` and `serve`."""
    return _decorated(
        command,
        click.option(
            "-m",
            "--model",
            metavar="MODEL",
            shell_complete=_complete_model,
            help="A GGUF file, a listed name, or part of one.",
        ),
        click.option("--mmproj", type=_PATH, metavar="FILE", help="The model's vision projector."),
        click.option(
            "--cache/--no-cache",
            default=None,
            help="Cache on disk even what is not saved; or use no cache at all.",
        ),
        *_table_flags(LOADING, "Loading"),
    )


def chat_flags(command: _F) -> _F:
    """Add the flags of the app and `run`."""
    return _decorated(
        command,
        click.option("-c", "--continue", "latest", is_flag=True, help="Resume the latest chat."),
        click.option(
            "-r",
            "--resume",
            metavar="SESSION",
            shell_complete=_complete_session,
            help="Resume by path, id, or part of an id or title.",
        ),
        click.option(
            "-a",
            "--attach",
            type=_Attachable(),
            multiple=True,
            metavar="FILE",
            help="An image, document, folder or web address.",
        ),
        click.option(
            "--read",
            type=click.Choice(READ_CHOICES, case_sensitive=False),
            default="auto",
            metavar="|".join(READ_CHOICES),
            help="How documents reach the model. [auto]",
        ),
        click.option("--system", metavar="TEXT|@FILE", help="The system prompt."),
        click.option(
            "--persona",
            metavar="NAME",
            shell_complete=_complete_persona,
            help="A saved system prompt, with its model and sampling.",
        ),
        click.option("--think/--no-think", default=None, help="Switch a model's thinking."),
        click.option("--remote", metavar="URL", help="Use an OpenAI-compatible server."),
        click.option("--sessions", type=_PATH, metavar="DIR", help="Keep conversations here."),
        engine_flags,
        *_tool_flags(),
        *_table_flags(SAMPLING, "Sampling"),
        click.option(
            "--help-sampling",
            cls=SectionedOption,
            section="Sampling",
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_sampling_help,
            help="List all the sampling flags, and exit.",
        ),
    )


def batch_flag(command: _F) -> _F:
    """Add `run`'s `--batch`, whose value is passed as `batch_file`."""

    def only_file(_: click.Context, __: click.Parameter, paths: tuple[Path, ...]) -> Path | None:
        if len(paths) > 1:
            raise click.BadParameter("Give one file, or pipe several into --batch -")
        return paths[0] if paths else None

    return click.option(
        "--batch",
        "batch_file",
        type=_PATH,
        multiple=True,
        metavar="FILE",
        callback=only_file,
        help="Answer each line of FILE (JSON or plain; - is stdin), and print JSON Lines.",
    )(command)


def flags_from(params: dict[str, Any]) -> Flags:
    def given(table: Table) -> dict[str, Value]:
        return {name: params[name] for name in table if params.get(name) is not None}

    system, name = params.get("system"), params.get("persona")
    persona = PersonaLibrary(Folders.locate().personas).load(name) if name else None
    mcp_files = tuple(path.expanduser().absolute() for path in params.get("mcp_config", ()))
    return Flags(
        model=params["model"] or (persona.model if persona else ""),
        mmproj=params["mmproj"] and params["mmproj"].expanduser().absolute(),
        loading=given(LOADING),
        sampling=given(SAMPLING),
        system=system and valid_unicode(system_prompt(system)),
        think=params.get("think"),
        remote=params.get("remote") or "",
        sessions=params.get("sessions")
        or click.get_current_context().find_root().params.get("sessions"),
        cache=params["cache"],
        read=params.get("read") or "auto",
        persona=persona,
        tools=_names(params["tools"]) if params.get("tools") else None,
        allow=_names(params.get("allow", ())),
        folder=params.get("folder"),
        mcp_files=mcp_files,
        mcp_servers=tuple(server for path in mcp_files for server in load_mcp_file(path)),
    )


def session_from(params: dict[str, Any], workspace: Workspace) -> Path | None:
    """Find the conversation that `-c` or `-r` names."""
    if params["latest"] and params["resume"]:
        raise click.UsageError("Give -c or -r, not both.")
    if params["resume"]:
        return workspace.library.find(params["resume"])
    latest = workspace.library.latest() if params["latest"] else None
    if params["latest"] and latest is None:
        raise TermchatError("session", "There is no conversation to continue yet.")
    return latest


def _decorated(command: _F, *decorators: _Decorator) -> _F:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def _tool_flags() -> Iterable[_Decorator]:
    option = partial(click.option, cls=SectionedOption, section="Tools", multiple=True)
    yield option("--tools", metavar="A,B", help="Turn on files, shell or configured MCP servers.")
    yield option(
        "--mcp-config", type=_PATH, metavar="FILE", help="An mcpServers file; its servers are on."
    )
    yield option("--allow", metavar="PATTERN", help="Tools that run unasked, such as 'files.*'.")
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    yield option(
        "--folder", type=folder, metavar="DIR", multiple=False, help="Where the tools work. [.]"
    )


def _names(values: Iterable[str]) -> tuple[str, ...]:
    names = (name.strip() for value in values for name in valid_unicode(value).split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def _table_flags(table: Table, section: str) -> Iterable[_Decorator]:
    for row in table.values():
        name = _FLAG_NAMES.get(row.name, row.name.replace("_", "-"))
        switch = isinstance(row.default, bool)
        shown = row.show(row.default)
        yield click.option(
            f"--{name}/--no-{name}" if switch else f"--{name}",
            row.name,
            cls=SectionedOption,
            section=section,
            default=None,
            multiple=isinstance(row.default, tuple),
            metavar=_metavar(row),
            callback=_parser(row),
            help=f"{row.help} [{shown}]" if shown else row.help,
        )


def _metavar(row: Parameter) -> str:
    if row.name in _FROM_FILES:
        return "FILE|JSON" if row.name == "schema" else "FILE"
    if row.name == "lora":
        return "FILE[:SCALE]"
    return "N" if row.numeric else "|".join(row.choices) or "TEXT"


def _parser(row: Parameter) -> Callable[[click.Context, click.Parameter, Any], Value | None]:
    def parse(_: click.Context, __: click.Parameter, raw: Any) -> Value | None:
        if raw is None or raw == ():
            return None
        try:
            return row.parse(_file_text(raw) if row.name in _FROM_FILES else raw)
        except TermchatError as error:
            raise click.BadParameter(error.message) from error

    return parse


def _file_text(given: str) -> str:
    """Return a file's text, or the JSON that stands in place of its name."""
    from termchat.media.sections import document_text

    if given.lstrip().startswith("{") and not os.path.lexists(given):
        return given
    return document_text(DocumentPart(Path(given).name, Path(given).expanduser()))


def _complete_model(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    return [e.name for e in Workspace(Flags()).catalog.entries() if typed.lower() in e.name.lower()]


def _complete_persona(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    names = PersonaLibrary(Folders.locate().personas).files()
    return [name for name in names if name.lower().startswith(typed.lower())]


def _complete_session(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    return [s.id for s in Workspace(Flags()).library.summaries() if s.id.startswith(typed)]
