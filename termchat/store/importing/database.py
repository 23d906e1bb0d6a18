"""Reads the tables of another program's SQLite file, without changing it or running its SQL."""

import json
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.media.files import MAX_ATTACHMENT_BYTES

Row = dict[str, Any]
_MAX_VALUE_BYTES = 2 * MAX_ATTACHMENT_BYTES


class Database:
    """Reads each table whole, in one pass, so that a missing index cannot make it slow."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        self._connection.text_factory = lambda data: data.decode(errors="replace")
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)

    def close(self) -> None:
        self._connection.close()

    def begin(self) -> None:
        """Read one state of the file from here on, though its program may be writing."""
        self._connection.execute("PRAGMA trusted_schema = OFF")
        self._connection.execute("BEGIN")

    def columns(self, table: str) -> set[str]:
        """List the stored columns. Views, virtual tables and computed columns would run SQL."""
        stored = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name = ?"
        if not self._connection.execute(stored, [table]).fetchone():
            return set()
        names = self._connection.execute("SELECT name FROM pragma_table_info(?)", [table])
        return {name for (name,) in names}

    def rows(self, table: str, *wanted: str) -> list[Row]:
        """List the rows in order of insertion, with `rowid`. A column that is absent gives None."""
        if not (present := self.columns(table)):
            return []
        names = ("rowid", *wanted)
        chosen = ", ".join(f'"{name}"' if name in present else "NULL" for name in wanted)
        found = self._connection.execute(f'SELECT rowid, {chosen} FROM "{table}" ORDER BY rowid')
        return [dict(zip(names, row, strict=True)) for row in found]

    def grouped(self, table: str, key: str, *wanted: str) -> dict[Any, list[Row]]:
        groups = defaultdict(list)
        for row in self.rows(table, key, *wanted):
            groups[row[key]].append(row)
        return groups

    def value(self, table: str, column: str, rowid: int) -> object:
        """Read one value of a column that is too large to read with the rest."""
        if column not in self.columns(table):
            return None
        try:
            query = f'SELECT "{column}" FROM "{table}" WHERE rowid = ?'
            return self._connection.execute(query, [rowid]).fetchone()[0]
        except sqlite3.DataError:
            raise TermchatError("attachment", "it is too large") from None


def text_in(value: object) -> str:
    """Convert a value to text, since SQLite lets any column hold any type."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def json_in(value: object, kind: type[Any]) -> Any:
    """Parse a column's JSON. Return an empty `kind` if it holds something else."""
    try:
        return parsed if isinstance(parsed := json.loads(text_in(value)), kind) else kind()
    except (ValueError, RecursionError):
        return kind()
