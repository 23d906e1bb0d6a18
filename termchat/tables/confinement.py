"""Runs a query that may only read some tables, under limits on time, memory and rows."""

import sqlite3
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

import psutil

from termchat.core.errors import StoppedError
from termchat.core.text import byte_size

MAX_SECONDS = 10
MAX_MEMORY = 500 * 10**6
MAX_ROWS = 200
_LONGEST_VALUE = 10**6
_STEPS_PER_CHECK = 1000
_MEMORY_EVERY_S = 0.01
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


class QueryError(Exception):
    """A query was refused or has failed. The argument says why, in words that a model can use."""


@dataclass(frozen=True)
class QueryResult:
    header: tuple[str, ...]
    rows: list[tuple[object, ...]]
    """The first `MAX_ROWS`."""
    count: int
    """How many rows there are in all."""
    columns_read: frozenset[tuple[str, str]]
    """Each table that was read, with a column of it. That is empty for a mere count."""

    @property
    def is_empty(self) -> bool:
        """Whether nothing matched, in which case a sum is NULL and a count 0."""
        return self.count <= 1 and not any(value for row in self.rows for value in row)


def run_confined(
    database: sqlite3.Connection, query: str, tables: Collection[str], check: Callable[[], object]
) -> QueryResult:
    read: set[tuple[str, str]] = set()

    def authorize(action: int, table: str | None, column: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and table:
            if (name := table.lower()) in tables:
                read.add((name, column or ""))
            # SQLite also reports a count of the rows of a `WITH` as reading a table.
            allowed = name in tables or not (column or name.startswith(("_", "sqlite_", "pragma_")))
            return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY

    watch = _Watch(check)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    database.set_authorizer(authorize)
    database.set_progress_handler(watch, _STEPS_PER_CHECK)
    try:
        cursor = database.execute(query)
        rows = cursor.fetchmany(MAX_ROWS)
        count = len(rows) + sum(1 for _ in cursor)
    except (sqlite3.Error, ValueError, MemoryError) as error:
        raise watch.reason or QueryError(str(error)) from None
    finally:
        database.set_progress_handler(None, 0)
        database.set_authorizer(None)
    if not read:
        raise QueryError("it reads none of the tables")
    return QueryResult(tuple(each[0] for each in cursor.description), rows, count, frozenset(read))


class _Watch:
    """Tells SQLite when to give up, and keeps the reason.

    Memory is that of the process, since SQLite's own limit would bind every other database too.
    """

    def __init__(self, check: Callable[[], object]) -> None:
        self._check, self._process = check, psutil.Process()
        self._started = self._measured = time.monotonic()
        self._most_memory = self._process.memory_info().rss + MAX_MEMORY
        self.reason: Exception | None = None

    def __call__(self) -> bool:
        if (now := time.monotonic()) - self._measured > _MEMORY_EVERY_S:
            self._measured = now
            if now - self._started > MAX_SECONDS:
                self.reason = QueryError(f"it takes more than the limit of {MAX_SECONDS} s")
            if self._process.memory_info().rss > self._most_memory:
                self.reason = QueryError(f"it takes more than the limit of {byte_size(MAX_MEMORY)}")
            try:
                self._check()
            except StoppedError as stopped:
                self.reason = stopped
        return self.reason is not None
