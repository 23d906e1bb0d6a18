"""`termchat changes` and `termchat revert`."""

from pathlib import Path

import click

from termchat.cli.output import FAILED, say, write
from termchat.core.errors import TermchatError
from termchat.core.text import counted, one_line
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.changes.record import ChangeRecord

_NOTHING = "The tools have no changes on record in this folder."


@click.command()
def changes() -> None:
    """Show what the tools last changed in this folder."""
    if record := _latest():
        write(record.diff() + "\n")
    else:
        say(_NOTHING)


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def revert(yes: bool) -> int:
    """Take back what the tools last changed in this folder.

    A file that you have edited since stays as it is. Run it again to go one more turn back.
    """
    if not (record := _latest()):
        raise TermchatError("session", _NOTHING)
    files = f"{counted(len(record.files), 'file')} ({one_line(', '.join(record.files))})"
    if not (yes or click.confirm(f"Revert {files}?", err=True)):
        return FAILED
    say(str(outcome := record.revert()))
    return FAILED if outcome.left else 0


def _latest() -> ChangeRecord | None:
    return next(Workspace(Flags()).changes(Path()).records(), None)
