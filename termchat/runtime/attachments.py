"""Turns a user's file into parts of a message."""

from pathlib import Path

from termchat.core.message import Attachment
from termchat.store.attachments import store_attachment


def attach(source: Path | Attachment, folder: Path | None, *, vision: bool) -> list[Attachment]:
    """Check a file, and copy it into a sessions folder if given. A scan becomes its pages."""
    from termchat.media.intake import take

    content, name = (source, "") if isinstance(source, Path) else (source.source, source.name)
    files = take(content, name, vision=vision)
    return [store_attachment(folder, file) if folder else file for file in files]
