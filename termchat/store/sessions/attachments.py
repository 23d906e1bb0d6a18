"""Keeps copies of attached files beside the sessions, addressed by their content."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path, PurePath

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.text import valid_unicode
from termchat.media.files import content, is_file
from termchat.system.files import write_atomically

FOLDER = "attachments"
STORED_NAME = re.compile(r"[0-9a-f]{64}\.[a-z0-9]{1,8}")


def store_attachment(folder: Path, file: Attachment) -> Attachment:
    """Copy a file into the folder of a session."""
    data = content(file)
    stem = hashlib.sha256(data).hexdigest()
    name = stem + _suffix(file)
    if not STORED_NAME.fullmatch(name):
        name = stem + (".png" if file.kind == "image" else ".txt")
    relative = f"{FOLDER}/{name}"
    for part in (FOLDER, relative):
        if os.path.lexists(folder / part) and _inside(folder, part) is None:
            problem = f"{folder / part} is a link that leads out of {folder}."
            raise TermchatError("attachment", f"{problem} Replace it with what it points to.")
    path = folder / relative
    if not is_file(path) or path.stat().st_size != len(data):
        write_atomically(path, data)
    return replace(file, name=valid_unicode(file.name), source=b"", path=relative)


def _suffix(file: Attachment) -> str:
    is_folder = isinstance(file, DocumentPart) and file.files
    return ".json" if is_folder else PurePath(file.name).suffix.lower()


def locate(folder: Path, attachment: Attachment) -> Attachment | None:
    """Give an attachment its source. Return None if that is missing, or outside `folder`."""
    path = _inside(folder, attachment.path)
    return replace(attachment, source=path) if path and is_file(path) else None


def located(folder: Path, message: Message) -> Message:
    """Locate a message's attachments. A missing one stays, so the others keep their numbers."""
    stored = message.attachments
    if not any(item.path for item in stored):
        return message
    return message.revised(attachments=[locate(folder, item) or item for item in stored])


def copy_attachments(conversation: Conversation, source: Path, target: Path) -> None:
    """Copy the attachments to another folder. Paths that a person typed are updated to match."""

    def copied(attachment: Attachment) -> Attachment:
        file = locate(source, attachment)
        return replace(attachment, path=store_attachment(target, file).path) if file else attachment

    for message in list(conversation.messages.values()):
        if (attachments := tuple(map(copied, message.attachments))) != message.attachments:
            conversation.update(message.id, attachments=attachments)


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
