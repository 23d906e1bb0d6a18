"""Keeps what has been worked out about documents: their tables, and notes on them."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cachetools import LRUCache

from termchat.system.cache import Cache

if TYPE_CHECKING:
    from termchat.core.passages import Section
    from termchat.media.extraction import OnProgress
    from termchat.tables.columns import Conventions
    from termchat.tables.database import TableDatabase

_OPEN_DATABASES = 4


class RetrievalCache:
    """Keeps tables and notes in the disk cache, and in memory in case there is none.

    It is thread-safe.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache, self._building = cache, threading.Lock()
        self._databases: LRUCache[str, TableDatabase] = LRUCache(_OPEN_DATABASES)
        self._notes: dict[str, str] = {}

    def database(
        self,
        sections: "Sequence[Section]",
        stated: "Conventions",
        owner: str,
        progress: "OnProgress",
    ) -> "TableDatabase":
        from termchat.tables.database import database_key, open_database

        key = database_key(sections, stated, owner)
        with self._building:
            if key not in self._databases:
                opened = open_database(sections, stated, key, self._cache, owner, progress)
                self._databases[key] = opened
            return self._databases[key]

    def note(self, key: str) -> str | None:
        if key in self._notes:
            return self._notes[key]
        return self._cache.load(key, lambda data: bytes(data).decode())

    def keep_note(self, key: str, owner: str, text: str) -> None:
        self._notes[key] = text
        self._cache.write(key, owner, [text.encode(errors="replace")])
