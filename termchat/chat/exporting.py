"""Writes a conversation to a file for other programs."""

from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.media.paths import typed_path
from termchat.store.export import to_json, to_markdown
from termchat.system.files import write_atomically


def export(conversation: Conversation, typed: str) -> Path:
    """As JSON if the name ends in `.json`, else as Markdown. Never overwrites."""
    path = new_path(typed)
    convert = to_json if path.suffix.lower() == ".json" else to_markdown
    write_atomically(path, convert(conversation).encode())
    return path


def new_path(typed: str) -> Path:
    path = typed_path(typed, Path.cwd())
    try:
        path.lstat()
    except FileNotFoundError:
        return path
    except (OSError, ValueError) as error:
        raise TermchatError("disk", f"Cannot use {path} ({error}). Choose another name.") from error
    raise TermchatError("disk", f"{path} exists already. Choose another name.")
