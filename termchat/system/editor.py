"""Lets the user write in their own editor."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from termchat.core.errors import TermchatError

_WINDOWS = sys.platform == "win32"


def edit(text: str) -> bytes:
    """Run `$VISUAL` or `$EDITOR` on `text`, and return the file as it was saved."""
    command = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    command = command or ("notepad" if _WINDOWS else "vi")
    try:
        with tempfile.TemporaryDirectory(prefix="termchat-") as folder:
            path = Path(folder, "message.md")
            path.write_text(text, encoding="utf-8")
            words = shlex.split(command.replace("\\", "\\\\") if _WINDOWS else command)
            # Not click.edit, whose child inherits descriptor 2: in the app, that is the log.
            subprocess.run([*words, path], stderr=sys.__stderr__, check=True)
            return path.read_bytes()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "strerror", None) or "it did not end well"
        raise TermchatError(
            "config",
            f"The editor {command} failed: {cause}. Check $EDITOR. The draft is unchanged.",
        ) from error
