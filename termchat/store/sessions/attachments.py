"""Keeps copies of attached files beside the sessions, addressed by their content."""

import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TypeVar

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.text import valid_unicode
from termchat.media.files import content, is_file
from termchat.system.files import write_atomically

FOLDER = "attachments"
STORED_NAME = re.compile(r"[0-9a-f]{64}\.[a-z0-9]{1,8}")
LISTING = ".folder"
"""The ending of a folder's copy, which names further copies: the packs of its text."""
_File = TypeVar("_File", bound=Attachment)


def store_attachment(folder: Path, file: _File) -> _File:
    """Copy a file into the folder of a session."""
    data, suffix = content(file), PurePath(file.name).suffix.lower()
    if isinstance(file, DocumentPart) and file.files:
        from termchat.media.packs import pack_data, pack_names

        for name in pack_names(file):
            if name in file.packs or not is_file(folder / FOLDER / name):
                _store(folder, name, pack_data(file, name))
        file, suffix = replace(file, packs={}), LISTING
    stem = content_name(data)
    if not STORED_NAME.fullmatch(stem + suffix):
        suffix = ".png" if file.kind == "image" else ".txt"
    relative = _store(folder, stem + suffix, data)
    return replace(file, name=valid_unicode(file.name), source=b"", path=relative)


def content_name(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _store(folder: Path, name: str, data: bytes) -> str:
    relative = f"{FOLDER}/{name}"
    for part in (FOLDER, relative):
        if os.path.lexists(folder / part) and _inside(folder, part) is None:
            problem = f"{folder / part} is a link that leads out of {folder}."
            raise TermchatError("attachment", f"{problem} Replace it with what it points to.")
    path = folder / relative
    if not is_file(path) or path.stat().st_size != len(data):
        write_atomically(path, data)
    return relative


def locate(folder: Path, attachment: _File) -> _File | None:
    """Give an attachment its source. Return None if that is missing, or outside `folder`."""
    path = _inside(folder, attachment.path)
    return replace(attachment, source=path) if path and is_file(path) else None


def located(folder: Path, message: Message) -> Message:
    """Locate a message's attachments. A missing one stays, so the others keep their numbers."""
    if not any(item.path for item in message.files):
        return message
    return message.with_files(lambda item: locate(folder, item) or item)


def copy_attachments(
    conversation: Conversation,
    source: Path,
    target: Path,
    adapt: Callable[[Attachment], Attachment] = lambda file: file,
) -> None:
    """Copy the attachments to another folder. Paths that a person typed are updated to match."""

    def copied(attachment: Attachment) -> Attachment:
        file = locate(source, attachment)
        path = store_attachment(target, file).path if file else attachment.path
        return adapt(replace(attachment, path=path))

    for message in [each for each in conversation.messages.values() if each.files]:
        conversation.messages[message.id] = message.with_files(copied)


def _inside(folder: Path, relative: str) -> Path | None:
    path = PurePath(relative.replace("\\", "/"))
    if path.anchor:  # on Windows, merely resolving //host/share would contact that host
        return None
    try:
        # Strict, or `realpath` gives up at a loop of links and leaves the later ones unresolved.
        real = Path(os.path.realpath(folder / path, strict=True))
    except (OSError, ValueError):
        return None
    return real if real.is_relative_to(os.path.realpath(folder)) else None
