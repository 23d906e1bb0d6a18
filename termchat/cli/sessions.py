"""`termchat sessions`: the saved conversations, from the shell."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from termchat.cli.output import write
from termchat.cli.paths import HomePath, matching
from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.text import counted, did_you_mean, one_line, printable, valid_unicode
from termchat.store.library.index import load_summary
from termchat.store.library.library import SessionLibrary
from termchat.store.library.summary import Summary
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import shown_tags, typed_tags
from termchat.store.settings.config import Config, load_config
from termchat.system.cache import Cache
from termchat.system.folders import Folders

if TYPE_CHECKING:
    from termchat.store.importing.report import ImportReport

_json_flag = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
_tag_option = click.option("--tag", metavar="TAG", help="Only the conversations with this tag.")


class _FolderCommand(click.Command):
    """Accepts `--sessions`, so that it may stand before or after the subcommand."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        folder, text = HomePath(file_okay=False), "Use this folder of conversations."
        self.params.append(click.Option(["--sessions"], type=folder, metavar="DIR", help=text))


class _FolderGroup(_FolderCommand, click.Group):
    command_class = _FolderCommand


@click.group(cls=_FolderGroup, invoke_without_command=True)
@_json_flag
@click.option("--trash", is_flag=True, help="List the trash instead.")
@_tag_option
@click.pass_context
def sessions(context: click.Context, /, as_json: bool, trash: bool, **_: object) -> None:
    """List, search, tag, import, export and delete saved chats.

    SESSION is a path, an id, or an unambiguous part of an id or title.
    """
    if context.invoked_subcommand:
        return
    library = _library()
    wanted = _wanted_tag(library)
    trashed = (s for s in library.trashed() if not wanted or wanted in s.tags) if trash else None
    summaries = trashed or library.listed(wanted)
    if as_json:
        _print_json([_fields(summary) for summary in summaries])
        return
    listed = False
    for summary in summaries:
        listed = True
        detail = counted(summary.messages, "message")
        if summary.problem:
            detail = "does not open"
            click.echo(printable(summary.problem), err=True)
        _print(f"{_when(summary)}  {one_line(summary.id):<48}  {_title(summary)} ({detail})\n")
    if not listed:
        note = "The trash is empty." if trash else f"No conversations in {library.folder} yet."
        click.echo(printable(note), err=True)


@sessions.command()
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--words",
    is_flag=True,
    help='Find the conversations that hold all the words, best first. "Quotes" keep a phrase.',
)
@_tag_option
@_json_flag
def search(text: tuple[str, ...], words: bool, **_: object) -> None:
    """Find the phrase TEXT in every branch of every conversation."""
    phrase, library = " ".join(text), _library()
    hits = library.search(phrase, _wanted_tag(library), phrase=not words)
    if _inherited("as_json"):
        _print_json(
            [_fields(h.summary) | {"message_id": h.message_id, "snippet": h.snippet} for h in hits]
        )
        return
    above = None
    for hit in hits:
        if hit.summary != above:
            above = hit.summary
            _print(f"{_when(above)}  {one_line(above.id)}  {_title(above)}\n")
        if hit.snippet:
            _print(f"  {hit.message_id:>4}  {hit.snippet}\n")
    if above is None:
        hint = " --words takes them in any order." if len(phrase.split()) > 1 and not words else ""
        click.echo(f'No conversation holds "{one_line(phrase)}".{hint}', err=True)


@sessions.command()
@click.argument("session")
@click.option(
    "--format",
    "form",
    type=click.Choice(["md", "html", "json"], case_sensitive=False),
    help="Markdown (the default), a web page or JSON.",
)
@click.option(
    "-o",
    "--output",
    type=HomePath(),
    metavar="FILE",
    help="Write a new file, with the images. Its ending gives the format.",
)
@click.option(
    "--full",
    is_flag=True,
    help="Add the attached documents and the system prompt, and in JSON every branch and key.",
)
def export(session: str, form: str | None, output: Path | None, full: bool, **_: object) -> None:
    """Print what a conversation's transcript shows, or write it to a file."""
    from termchat.store.export.content import as_shown
    from termchat.store.export.file import export_text, exported_attachments, write_export

    path = _library().find(session)
    conversation, form = SessionFile(path).read(), form or ("json" if _inherited("as_json") else "")
    conversation = conversation if full else as_shown(conversation)
    if output and str(output) != "-":
        _print(write_export(conversation, path.parent, output.absolute(), form) + "\n")
        return
    _print(export_text(conversation, path.parent, form))
    if sys.stderr.isatty() and form != "html" and exported_attachments(conversation, form):
        note = f"Its links to attachments start from {path.parent}. -o FILE takes them along."
        click.echo(printable(note), err=True)


@sessions.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=HomePath(readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the report as a JSON object.")
def import_(files: tuple[Path, ...], **_: object) -> None:
    """Bring in the conversations of ChatGPT, Claude, llm or oterm.

    FILE is a data export (the zip, its folder or its conversations.json), llm's logs.db or oterm's
    store.db. Importing again adds only what is new.
    """
    from rich.console import Console

    from termchat.store.importing.importer import SessionImporter

    importer, done = SessionImporter(_library()), 0
    try:
        with Console(stderr=True).status("Reading") as status:
            steps = (step for file in matching(files) for step in importer.run(file))
            for done, _step in enumerate(steps, 1):
                status.update(counted(done, "conversation"))
    except BaseException:
        if done:  # what was brought before the failure stays
            _print_report(importer.report)
        raise
    _print_report(importer.report)


@sessions.command()
@click.argument("session")
@click.argument("title", nargs=-1, required=True)
def rename(session: str, title: tuple[str, ...], **_: object) -> None:
    """Give a conversation another title."""
    library = _library()
    path = library.find(session)
    library.rename(path, " ".join(title))
    _print(f"Renamed {one_line(path.stem)}.\n")


@sessions.command()
@click.argument("session")
def pin(session: str, **_: object) -> None:
    """Keep a conversation at the top of the list."""
    path = _edit(session, lambda conversation: setattr(conversation, "pinned", True))
    _print(f"Pinned {one_line(path.stem)}.\n")


@sessions.command()
@click.argument("session")
def unpin(session: str, **_: object) -> None:
    """Let a conversation take its place by date again."""
    path = _edit(session, lambda conversation: setattr(conversation, "pinned", False))
    _print(f"Unpinned {one_line(path.stem)}.\n")


@sessions.command()
@click.argument("session")
@click.argument("tags", nargs=-1, required=True)
def tag(session: str, tags: tuple[str, ...], **_: object) -> None:
    """Add tags to a conversation."""
    _retag(session, added=" ".join(tags))


@sessions.command()
@click.argument("session")
@click.argument("tags", nargs=-1, required=True)
def untag(session: str, tags: tuple[str, ...], **_: object) -> None:
    """Take tags off a conversation."""
    _retag(session, removed=" ".join(tags))


@sessions.command("tags")
@_json_flag
def list_tags(**_: object) -> None:
    """List the tags in use, with their numbers of conversations."""
    counts = _library().tags()
    if _inherited("as_json"):
        _print_json([{"tag": name, "conversations": count} for name, count in counts])
    elif counts:
        _print("".join(f"{count:>6,}  {one_line(name)}\n" for name, count in counts))
    else:
        click.echo("No conversation has a tag yet. termchat sessions tag adds one.", err=True)


@sessions.command()
@click.argument("session")
@click.option(
    "--forever",
    is_flag=True,
    help="Delete it for good, trashed or not, with its cache and its own attachments.",
)
def rm(session: str, forever: bool, **_: object) -> None:
    """Move a conversation to the trash."""
    library = _library()
    if forever:
        _print(f"Deleted {one_line(library.purge(session).stem)} for good.\n")
    else:
        name = one_line(library.trash(library.find(session)).stem)
        _print(f"Moved {name} to the trash. termchat sessions restore brings it back.\n")


@sessions.command()
@click.argument("session")
def restore(session: str, **_: object) -> None:
    """Bring a conversation back from the trash."""
    _print(f"Restored {one_line(_library().restore(session).stem)}.\n")


def _print_report(report: "ImportReport") -> None:
    if _inherited("as_json"):
        _print_json(report.as_json())
    else:
        _print("".join(f"{line}\n" for line in report.lines()))


def _edit(session: str, change: Callable[[Conversation], object]) -> Path:
    library = _library()
    library.edit(path := library.find(session), change)
    return path


def _retag(session: str, added: str = "", removed: str = "") -> None:
    path = _edit(session, lambda chat: chat.retag(typed_tags(added), typed_tags(removed)))
    _print(f"{one_line(path.stem)} has {shown_tags(load_summary(path).tags) or 'no tags'}.\n")


def _wanted_tag(library: SessionLibrary) -> str:
    """Return the value of `--tag`, which some conversation must have."""
    if (typed := _inherited("tag")) is None:
        return ""
    wanted = "-".join(typed_tags(typed))
    summaries = library.trashed() if _inherited("trash") else library.summaries()
    known = {name for summary in summaries for name in summary.tags}
    if wanted not in known:
        hint = did_you_mean(wanted, map(one_line, known)) or " termchat sessions tags lists them."
        raise TermchatError("session", f"No conversation has the tag {one_line(typed)}.{hint}")
    return wanted


def _title(summary: Summary) -> str:
    parts = ("★" * summary.pinned, one_line(summary.title, 60), shown_tags(summary.tags))
    return " ".join(filter(None, parts))


def _inherited(name: str) -> Any:
    """Return an option's value from the innermost command that was given it."""
    context: click.Context | None = click.get_current_context()
    while context and not context.params.get(name):
        context = context.parent
    return context.params[name] if context else None


def _library() -> SessionLibrary:
    folders = Folders.locate(_inherited("sessions"))
    try:
        config = load_config(folders.config_file)
    except TermchatError as error:  # no reason to keep people from their conversations
        click.echo(printable(error.message), err=True)
        config = Config()
    return SessionLibrary(folders, Cache(folders.cache, config.cache_limit))


def _when(summary: Summary) -> str:
    try:
        local = summary.updated.astimezone()
    except (OverflowError, OSError, ValueError):  # a typed year that the system's clock lacks
        local = summary.updated
    return local.isoformat(" ")[:16]


def _fields(summary: Summary) -> dict[str, object]:
    updated = summary.updated.isoformat().replace("+00:00", "Z")
    return vars(summary) | {"path": str(summary.path), "updated": updated}


def _print_json(value: object) -> None:
    _print(json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def _print(text: str) -> None:
    write(valid_unicode(text))
