"""Keeps what has been worked out about documents: their indexes, their tables and notes on them."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from termchat.system.cache import Cache

if TYPE_CHECKING:
    from termchat.media.extraction import OnProgress
    from termchat.media.sections import Section
    from termchat.retrieval.index import PassageIndex
    from termchat.tables.columns import Conventions
    from termchat.tables.database import TableDatabase

_OPEN_INDEXES, _OPEN_DATABASES = 16, 4


class RetrievalCache:
    """Keeps them in the disk cache, and in memory in case there is none.

    It is thread-safe.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache, self._building = cache, threading.Lock()
        self._indexes: OrderedDict[str, PassageIndex] = OrderedDict()
        self._databases: OrderedDict[str, TableDatabase] = OrderedDict()
        self._notes: dict[str, str] = {}

    def index(
        self, sections: "Sequence[Section]", owner: str, progress: "OnProgress"
    ) -> "PassageIndex":
        from termchat.retrieval.index import content_key, open_index

        key = content_key(sections)
        with self._building:
            index = self._indexes.pop(key, None)
            self._indexes[key] = index = index or open_index(
                sections, key, self._cache, owner, progress
            )
            if len(self._indexes) > _OPEN_INDEXES:
                self._indexes.popitem(last=False)
        return index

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
            database = self._databases.pop(key, None)
            self._databases[key] = database = database or open_database(
                sections, stated, key, self._cache, owner, progress
            )
            if len(self._databases) > _OPEN_DATABASES:
                self._databases.popitem(last=False)
        return database

    def note(self, key: str) -> str | None:
        if key in self._notes:
            return self._notes[key]
        return self._cache.load(key, lambda data: bytes(data).decode())

    def keep_note(self, key: str, owner: str, text: str) -> None:
        self._notes[key] = text
        self._cache.write(key, owner, [text.encode(errors="replace")])
