"""One conversation's file, which other termchats and editors may be changing too."""

import hashlib
import os
import threading
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.text import byte_size
from termchat.media.reading import read_file
from termchat.store.locking import locked
from termchat.store.merging import MergeBase, merge
from termchat.store.session_reader import parse_session
from termchat.store.session_writer import header_toml, message_toml
from termchat.store.toml_file import MAX_SESSION_BYTES
from termchat.system.files import write_atomically

Signature = tuple[int, int, int, int]


class ChangedOnDiskError(TermchatError):
    """Another program changed the file, so nothing was written. `merge`, then write again."""

    def __init__(self, path: Path) -> None:
        super().__init__("session", f"{path} was changed by another program. Try again.")


def signature(path: Path) -> Signature | None:
    """Changes when the file does. None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_session_bytes(path: Path) -> bytes:
    return read_file(path, "session", MAX_SESSION_BYTES)


class SessionFile:
    """Reads and saves one conversation, and merges in what other programs have saved.

    `write` may run in a background thread, on a copy, while another thread calls the rest.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mutex = threading.Lock()
        self._base = MergeBase()
        self._digest = b""
        self._signature: Signature | None = None
        self._problem: str | None = None
        """Why the file with `_signature` does not parse."""
        self._chunks: dict[int, tuple[Message, bool, bytes]] = {}
        self._outdated: list[object] = []
        """Each merge replaces `extra`, which copies share, so the old ones identify old copies."""

    @property
    def id(self) -> str:
        return self.path.stem

    def read(self) -> Conversation:
        with self._mutex:
            seen = signature(self.path)
            data = read_session_bytes(self.path)
            conversation = parse_session(data, self.path)
            self._remember(MergeBase.opened(conversation), data, seen)
            return conversation

    def write(self, conversation: Conversation) -> None:
        """Save, or raise `ChangedOnDiskError` or an error of kind `disk` with the file intact."""
        data = self.serialise(conversation)
        if len(data) > MAX_SESSION_BYTES:
            problem = f"{self.path} would pass the limit of {byte_size(MAX_SESSION_BYTES)}."
            raise TermchatError("disk", f"{problem} Delete messages, or start a new conversation.")
        with locked(self.path), self._mutex:
            if any(conversation.extra is extra for extra in self._outdated):
                raise ChangedOnDiskError(self.path)
            # By content: an edit within one tick of the clock can leave the signature as it was.
            present = read_session_bytes(self.path) if os.path.lexists(self.path) else None
            if present is not None and _digest(present) != self._digest:
                self._signature = None
                raise ChangedOnDiskError(self.path)
            if present != data:
                write_atomically(self.path, data)
            self._remember(self._base.written(conversation), data, signature(self.path))

    def merge(self, conversation: Conversation) -> bool:
        """Bring what others have saved into `conversation`.

        True if it changed, or if the file has lost something that it holds: redraw, and save.
        """
        if signature(self.path) in (None, self._signature) and self._problem is None:
            return False
        with self._mutex:
            if (seen := signature(self.path)) is None:
                return False
            if seen == self._signature and self._problem:
                raise TermchatError("session", self._problem)
            data = read_session_bytes(self.path)
            if _digest(data) == self._digest:
                self._signature, self._problem = seen, None
                return False
            if not data.strip():  # an editor has emptied it, and may be about to write
                self._remember(self._base, data, seen)
                return True
            try:
                theirs = parse_session(data, self.path)
            except TermchatError as error:
                self._signature, self._problem = seen, error.message
                raise
            self._outdated.append(conversation.extra)
            base, changed = merge(conversation, theirs, self._base)
            self._remember(base, data, seen)
            return changed

    def _remember(self, base: MergeBase, data: bytes, seen: Signature | None) -> None:
        self._base, self._digest, self._signature, self._problem = base, _digest(data), seen, None

    def serialise(self, conversation: Conversation) -> bytes:
        """Remembers each message's text, so a later call costs only what has changed."""
        chunks: dict[int, tuple[Message, bool, bytes]] = {}
        for message in conversation.messages.values():
            known, first = self._chunks.get(message.id), not chunks
            if known is None or known[0] is not message or known[1] != first:
                known = message, first, message_toml(message, first=first)
            chunks[message.id] = known
        self._chunks = chunks
        return b"".join([header_toml(conversation), *(chunk for _, _, chunk in chunks.values())])


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
