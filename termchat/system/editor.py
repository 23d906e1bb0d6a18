"""Lets the user write in their own editor."""

import click

from termchat.core.errors import TermchatError
from termchat.system.terminal import stderr_on_screen


def edit(text: str) -> bytes:
    """Run `$VISUAL` or `$EDITOR` on `text`, and return the file as it was saved."""
    try:
        with stderr_on_screen():
            return click.edit(text.encode(), require_save=False, extension=".md") or b""
    except (OSError, ValueError, click.ClickException) as error:
        problem = f"The editor did not end well ({error}). Check $EDITOR. The draft is unchanged."
        raise TermchatError("config", problem) from error
