"""The SQLite file of the index. It knows each file by its content, and never by its name.

A file stays for as long as it has a holder: the stored copy of an attachment, or a path that the
user asked to have indexed. A vector stays for as long as some file has its passage.
"""

import logging
import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from termchat.core.errors import TermchatError
from termchat.media.file_texts import FileText
from termchat.retrieval.contents import (
    FileContent,
    Integers,
    Passages,
    as_bytes,
    cut_up,
    integers,
    key_of,
)
from termchat.retrieval.terms import TERM_PUNCTUATION
from termchat.system.cache import code_key

HolderKind = Literal["copy", "requested", "unsaved"]
_CODE = int(code_key(__name__)[:7], 16)
_WAIT_S = 30
_PASSING = re.compile("SQLITE_(BUSY|LOCKED|FULL|READONLY|IOERR|CANTOPEN|PERM)")
"""The failures that may mend. After any other, the file counts as damaged."""
_AMONG = "IN (SELECT value FROM json_each(?))"
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS holders (path TEXT PRIMARY KEY, kind TEXT, used REAL, files BLOB);
    CREATE TABLE IF NOT EXISTS files (file INTEGER PRIMARY KEY, content BLOB);
    CREATE TABLE IF NOT EXISTS stamps (stamp TEXT PRIMARY KEY, file INTEGER, details BLOB);
    CREATE TABLE IF NOT EXISTS passages (
        file INTEGER PRIMARY KEY, first_row INTEGER, spans BLOB, keys BLOB
    );
    CREATE TABLE IF NOT EXISTS vectors (
        embedder TEXT, passage INTEGER, vector BLOB, UNIQUE (passage, embedder)
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(
        words, content='', tokenize="ascii tokenchars '{TERM_PUNCTUATION}'"
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS occurrences USING fts5vocab(terms, instance);
"""
log = logging.getLogger(__name__)


class IndexLostError(TermchatError):
    """The index has failed, and an empty one has taken its place. Do the work again."""


class Holder(NamedTuple):
    path: str
    kind: HolderKind
    used: float
    files: Integers


class IndexDatabase:
    """One index. Without a `path` it is temporary, and has no name on disk. It is thread-safe."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self.path and os.path.lexists(self.path)))

    def texts(self, stamps: Sequence[str]) -> dict[str, FileText]:
        query = f"SELECT * FROM stamps JOIN files USING (file) WHERE stamp {_AMONG}"
        with self._reading() as database:
            return {
                stamp: replace(
                    msgspec.json.decode(details, type=FileText), sections=FileContent(data).sections
                )
                for stamp, file, details, data in database.execute(query, [_json(stamps)])
                if key_of(data) == file
            }

    def keep_texts(self, texts: Mapping[str, FileText], requested: str = "") -> None:
        """Keep texts by their stamps. A `requested` path holds them, besides what it did."""
        with self._writing() as database:
            held = database.execute(
                "SELECT files FROM holders WHERE path = ?", [requested]
            ).fetchone()
            files = set(integers(held[0]).tolist() if held else ())
            for stamp, text in texts.items():
                content, details = FileContent.of(text.sections), replace(text, sections=())
                database.execute("REPLACE INTO files VALUES (?, ?)", (content.key, content.data))
                row = (stamp, content.key, msgspec.json.encode(details))
                database.execute("REPLACE INTO stamps VALUES (?, ?, ?)", row)
                files.add(content.key)
            if requested:
                _hold(database, requested, "requested", list(files))

    def passages(self, files: Sequence[int]) -> dict[int, Passages]:
        query = f"SELECT * FROM passages WHERE first_row AND file {_AMONG}"
        with self._reading() as database:
            return {row[0]: Passages(*row[1:]) for row in database.execute(query, [_json(files)])}

    def add(self, contents: Sequence[FileContent], progress: Callable[[int], object]) -> None:
        """Cut files into passages, and index their words. `progress` hears each one's length."""
        with self._writing() as database:
            row = database.execute("SELECT max(id) FROM terms_docsize").fetchone()[0] or 0
            added = self.passages([content.key for content in contents])  # by another process
            for content in (each for each in contents if each.key not in added):
                first, spans, keys = row + 1, [], []
                for row, (span, key, terms) in enumerate(cut_up(content.sections), first):
                    database.execute("INSERT INTO terms (rowid, words) VALUES (?, ?)", (row, terms))
                    spans.append(span)
                    keys.append(key)
                    progress(span[2] - span[1])
                database.execute(
                    "INSERT OR IGNORE INTO files VALUES (?, ?)", (content.key, content.data)
                )
                passages = (content.key, first, as_bytes(spans), as_bytes(keys))
                database.execute("REPLACE INTO passages VALUES (?, ?, ?, ?)", passages)

    def occurrences(self, phrase: str) -> Integers:
        """List a passage's row for each time that it has a term, or once if it has a phrase."""
        query = "SELECT group_concat(doc) FROM occurrences WHERE term = ?"
        if " " in phrase:
            query = "SELECT group_concat(rowid) FROM terms WHERE terms MATCH ?"
            phrase = f'"{phrase}"'  # which FTS5 never reads as its syntax
        with self._reading() as database:
            listed = database.execute(query, [phrase]).fetchone()[0] or ""
        return np.fromstring(listed, np.int64, sep=",")

    def vectors(self, embedder: str, passages: Sequence[int]) -> dict[int, bytes]:
        query = f"SELECT passage, vector FROM vectors WHERE embedder = ? AND passage {_AMONG}"
        with self._reading() as database:
            return dict(database.execute(query, (embedder, _json(passages))))

    def add_vectors(self, embedder: str, vectors: Mapping[int, bytes]) -> None:
        with self._writing() as database:
            rows = ((embedder, *each) for each in vectors.items())
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def hold(self, path: str, kind: HolderKind, files: Sequence[int]) -> None:
        with self._writing() as database:
            _hold(database, path, kind, files)

    def holders(self) -> list[Holder]:
        """List them, the one that was used longest ago first."""
        with self._reading() as database:
            rows = database.execute("SELECT * FROM holders ORDER BY used")
            return [Holder(path, kind, used, integers(files)) for path, kind, used, files in rows]

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self._reading() as database:
            return int(database.execute(query).fetchone()[0])

    def release(self, paths: Iterable[str]) -> None:
        """Remove some holders, and erase all that no other one holds."""
        with self._writing() as database:
            database.execute(f"DELETE FROM holders WHERE path {_AMONG}", [_json(list(paths))])
            held = _json([file for holder in self.holders() for file in holder.files.tolist()])
            self._remove_words(database, held)
            for table in ("stamps", "passages", "files"):
                database.execute(f"DELETE FROM {table} WHERE file NOT {_AMONG}", [held])
            kept = b"".join(keys for (keys,) in database.execute("SELECT keys FROM passages"))
            query = f"DELETE FROM vectors WHERE passage NOT {_AMONG}"
            database.execute(query, [_json(integers(kept).tolist())])

    def _remove_words(self, database: sqlite3.Connection, held: str) -> None:
        """FTS5 has to be given a row's terms again to remove it, and only merging erases them."""
        indexed = "FROM passages JOIN files USING (file) WHERE first_row AND file"
        if not database.execute(f"SELECT 1 {indexed} {_AMONG}", [held]).fetchone():
            database.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
            return
        before = database.total_changes
        for first, data in database.execute(
            f"SELECT first_row, content {indexed} NOT {_AMONG}", [held]
        ):
            rows = enumerate((each.terms for each in cut_up(FileContent(data).sections)), first)
            database.executemany(
                "INSERT INTO terms (terms, rowid, words) VALUES ('delete', ?, ?)", rows
            )
        if database.total_changes > before:
            database.execute("INSERT INTO terms (terms) VALUES ('optimize')")

    def discard(self) -> None:
        """Delete the file, and go on in a temporary one."""
        if self.path:
            with suppress(OSError):
                self.path.unlink()
        self._leave()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except (sqlite3.Error, OSError, msgspec.DecodeError, ValueError) as error:
                log.warning("The index at %s has failed: %r", self.path, error)
                code = getattr(error, "sqlite_errorname", "")
                passing = isinstance(error, OSError) or _PASSING.match(code)
                self._leave() if passing else self.discard()
                problem = f"The index of the documents cannot be used: {error}."
                raise IndexLostError("disk", f"{problem} Free some space.") from error

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reading() as database:
            database.execute("BEGIN IMMEDIATE")
            try:
                _drop_outdated(database)
                yield database
                database.commit()
            finally:
                if self._connection:
                    database.rollback()

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
        database = sqlite3.connect(
            self.path or "", _WAIT_S, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, database.close)
        database.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            database.executescript(_SCHEMA)
        _drop_outdated(database)
        return database

    def _leave(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self.path = None


def _hold(database: sqlite3.Connection, path: str, kind: HolderKind, files: Sequence[int]) -> None:
    row = (path, kind, time.time(), as_bytes(files))
    database.execute("REPLACE INTO holders VALUES (?, ?, ?, ?)", row)


def _drop_outdated(database: sqlite3.Connection) -> None:
    """Drop what other code has read and indexed. The vectors, which take far longer, stay."""
    if database.execute("PRAGMA user_version").fetchone()[0] != _CODE:
        database.execute("DELETE FROM stamps")
        database.execute("UPDATE passages SET first_row = NULL")
        database.execute("INSERT INTO terms (terms) VALUES ('delete-all')")
        database.execute(f"PRAGMA user_version = {_CODE}")


def _json(values: Sequence[object]) -> str:
    return msgspec.json.encode(values).decode()
