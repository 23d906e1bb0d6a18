"""One conversation's file, which other termchats and editors may be changing too."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.text import byte_size
from termchat.media.files import read_file
from termchat.store.locking import locked
from termchat.store.sessions.merging import MergeBase, merge
from termchat.store.sessions.parser import parse_session
from termchat.store.sessions.writer import header_toml, message_toml
from termchat.store.toml_file import MAX_SESSION_BYTES
from termchat.system.files import write_atomically

Signature = tuple[int, int, int, int]


class ChangedOnDiskError(TermchatError):
    """Nothing was written, because another program changed the file. Merge, then write again."""

    def __init__(self, path: Path) -> None:
        super().__init__("session", f"{path} was changed by another program. Try again.")


def signature(path: Path) -> Signature | None:
    """Return a value that changes when the file does, or None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_session_bytes(path: Path) -> bytes:
    return read_file(path, "session", MAX_SESSION_BYTES)


class DiskVersion(NamedTuple):
    """What another program has left in a file."""

    conversation: Conversation | None
    """This is None if an editor has emptied the file, and may be about to write."""
    digest: bytes
    signature: Signature


class SessionFile:
    """Loads and saves one conversation, and merges in what other programs have saved.

    Any thread may call it, but only one at a time. `serialise` alone is safe beside the others.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._base = MergeBase()
        self._digest = b""
        self._signature: Signature | None = None
        self._broken: tuple[bytes, str] | None = None
        """The digest of the last content that did not parse, and why."""
        self._chunks: dict[int, tuple[Message, bool, bytes]] = {}

    @property
    def changed(self) -> bool:
        """Whether there may be something to `fetch`. It reads nothing."""
        return signature(self.path) not in (None, self._signature)

    def read(self) -> Conversation:
        seen = signature(self.path)
        data = read_session_bytes(self.path)
        conversation = parse_session(data, self.path)
        self._remember(MergeBase.opened(conversation), _digest(data), seen)
        return conversation

    def write(self, conversation: Conversation, *, wait: bool = True) -> None:
        """Save, or raise `ChangedOnDiskError` or an error of kind `disk` with the file intact."""
        data = self.serialise(conversation)
        if len(data) > MAX_SESSION_BYTES:
            problem = f"{self.path} would pass the limit of {byte_size(MAX_SESSION_BYTES)}."
            raise TermchatError("disk", f"{problem} Delete messages, or start a new conversation.")
        with locked(self.path, wait=wait):
            # Compare the content: an edit within one tick of the clock can keep the signature.
            present = read_session_bytes(self.path) if os.path.lexists(self.path) else None
            if present is not None and _digest(present) != self._digest:
                self._signature = None
                raise ChangedOnDiskError(self.path)
            if present != data:
                write_atomically(self.path, data)
            seen = signature(self.path)
        self._remember(self._base.written(conversation), _digest(data), seen)

    def merge(self, conversation: Conversation) -> bool:
        """Fetch and apply what others have saved, in one step."""
        version = self.fetch() if self.changed else None
        return version is not None and self.apply(version, conversation)

    def fetch(self) -> DiskVersion | None:
        """Load what others have saved, if anything. This is the slow half of a merge."""
        if (seen := signature(self.path)) is None:
            return None
        data = read_session_bytes(self.path)
        if (digest := _digest(data)) == self._digest:
            self._signature = seen
            return None
        try:
            if self._broken and self._broken[0] == digest:
                raise TermchatError("session", self._broken[1])
            theirs = parse_session(data, self.path) if data.strip() else None
        except TermchatError as error:
            self._signature, self._broken = seen, (digest, error.message)
            raise
        return DiskVersion(theirs, digest, seen)

    def apply(self, version: DiskVersion, conversation: Conversation) -> bool:
        """Merge what was fetched into `conversation`.

        Return whether to redraw and save: it has changed, or holds what the file has lost.
        """
        base, changed = self._base, True
        if version.conversation:
            base, changed = merge(conversation, version.conversation, base)
        self._remember(base, version.digest, version.signature)
        return changed

    def _remember(self, base: MergeBase, digest: bytes, seen: Signature | None) -> None:
        self._base, self._digest, self._signature = base, digest, seen

    def serialise(self, conversation: Conversation) -> bytes:
        """Return the file's content. Messages are cached, so only changes cost anything."""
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
