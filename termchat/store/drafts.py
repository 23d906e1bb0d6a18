"""Keeps each conversation's unsent message."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.media.reading import is_file
from termchat.store.entry import Shape
from termchat.store.pasted import pasted_key, take_pasted
from termchat.store.session_reader import parse_attachments
from termchat.store.session_writer import attachment_table, to_toml
from termchat.store.toml_file import read_entry
from termchat.system.files import disk_error, write_atomically

log = logging.getLogger(__name__)


class _DraftKeys(Shape):
    text: str = ""
    attachments: Any = None


class Drafts:
    """Saves each conversation's unsent message in its own file, named by `owner_of`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "drafts"

    def read(self, owner: str) -> Message:
        """Empty if there is none. A damaged one is set aside, where no write will reach it."""
        path = self._path(owner)
        if not is_file(path):
            return Message()
        try:
            entry = read_entry(path, "session")
            extra: dict[str, Any] = {}
            keys = entry.read(_DraftKeys, extra)
            attachments = parse_attachments(entry, keys.attachments)
            return Message.of("user", keys.text, attachments, pasted=take_pasted(extra, keys.text))
        except TermchatError as error:
            log.warning("%s", error)
            with suppress(OSError):
                path.rename(path.with_suffix(f".damaged-{time.time_ns()}"))
            return Message()

    def write(self, owner: str, draft: Message) -> None:
        """Save a draft, or remove the saved one if it is empty."""
        path = self._path(owner)
        if not draft.is_blank:
            attachments = [attachment_table(item) for item in draft.attachments] or None
            table = {"text": draft.text, "attachments": attachments} | pasted_key(draft)
            write_atomically(path, to_toml(table))
        elif is_file(path):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise disk_error(path, error) from error

    def _path(self, owner: str) -> Path:
        return self.folder / f"{owner}.toml"
