"""`termchat changes` and `termchat revert`."""

from pathlib import Path

import click

from termchat.cli.output import FAILED, say, write
from termchat.core.errors import TermchatError
from termchat.core.text import counted, one_line
from termchat.runtime.workspace import Flags, Workspace

_NOTHING = "The tools have no changes on record in this folder."


@click.command()
@click.option("--forget", is_flag=True, help="Remove this folder's record, and its old copies.")
def changes(forget: bool) -> None:
    """Show what the tools last changed in this folder."""
    history = Workspace(Flags()).changes(Path())
    if forget:
        say(f"Removed the record of {counted(history.forget(), 'turn')}.")
    elif record := next(history.records(), None):
        write(record.diff() + "\n")
    else:
        say(_NOTHING)


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def revert(yes: bool) -> int:
    """Take back what the tools last changed in this folder.

    A file that you have edited since stays as it is. Run it again to go one more turn back.
    """
    workspace = Workspace(Flags())
    if not (record := next(workspace.changes(Path()).records(), None)):
        raise TermchatError("session", _NOTHING)
    files = f"{counted(len(record.files), 'file')} ({one_line(', '.join(record.files))})"
    if not (yes or click.confirm(f"Revert {files}?", err=True)):
        return FAILED
    say(str(outcome := record.revert()))
    if conversation := workspace.library.owned_by(record.owner):
        workspace.library.edit(conversation, record.recount)
    return FAILED if outcome.left else 0
