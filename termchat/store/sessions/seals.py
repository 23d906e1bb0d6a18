"""Tells the paths that this user attached from those that a session file merely names.

Anyone can write a session file. So a path is read again only if it comes with a seal, which is made
from a secret of this user's, the path, and the folder of the session.
"""

import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.store.locking import locked
from termchat.system.files import write_atomically

_SECRET_BYTES = _SEAL_LENGTH = 32


class Seals:
    """Makes and checks seals. Where the secret cannot be saved, they hold for this run only."""

    def __init__(self, state: Path) -> None:
        self._file, self._secret = state / "seal.key", b""

    def sealed(self, document: DocumentPart, folder: Path) -> DocumentPart:
        return replace(document, seal=self._seal(document, folder))

    def holds(self, document: DocumentPart, folder: Path) -> bool:
        expected = self._seal(document, folder)
        return hmac.compare_digest(document.seal.encode(errors="replace"), expected.encode())

    def moved(self, file: Attachment, source: Path, target: Path) -> Attachment:
        """Carry a seal over to the folder that a conversation moves to."""
        if isinstance(file, DocumentPart) and file.seal and self.holds(file, source):
            return self.sealed(file, target)
        return file

    def _seal(self, document: DocumentPart, folder: Path) -> str:
        subject = repr((document.origin, document.link, os.path.realpath(folder))).encode()
        self._secret = self._secret or self._load_secret()
        return hmac.new(self._secret, subject, "sha256").hexdigest()[:_SEAL_LENGTH]

    def _load_secret(self) -> bytes:
        secret = secrets.token_bytes(_SECRET_BYTES)
        with suppress(TermchatError), locked(self._file):
            if self._file.exists() and self._file.stat().st_size == _SECRET_BYTES:
                return self._file.read_bytes()
            write_atomically(self._file, secret)
        return secret
