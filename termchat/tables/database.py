"""Holds the tables of some documents in one SQLite database."""

import hashlib
import re
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from termchat.core.passages import Section
from termchat.core.text import counted
from termchat.media.extraction import OnProgress
from termchat.system.cache import Cache, code_key, digest
from termchat.tables.columns import Conventions, SqlColumn, Value, sql_name, typed_columns
from termchat.tables.confinement import QueryResult, run_confined
from termchat.tables.grids import SHEET, read_grids, second_header

_CODE = code_key(__name__)
_LONGEST_VALUE = 4
"""In words. A longer text is looked up by each of its words."""
_MOST_COLUMNS, _MOST_WORDS = 1000, 500
_WORD, _ENDING = re.compile(r"[^\W_]+"), re.compile(r"(?<=\w{3})(?:ies|es|s|e|y)$")
_DEFAULT_SHEET = re.compile(r"(?i)(?:sheet|tabelle|feuil|hoja|foglio|blad|лист) ?\d*")
FILLERS = frozenset(
    """
    a about after all also am an and any are as at be been but by can could d did do does else for
    from had has have he her here him his how i if in into is it its just ll m many may me more
    much my no not of ok okay on or our please re s say says she should so some t tell than thank
    thanks that the their them then there these they this those to us ve was we were what when
    where which who whom whose why will with would yes you your
    """.split()  # noqa: SIM905
)
"""Words that only hold an English question together, though a cell may happen to have them."""
_ASKING = """
    total sum average mean number count most least highest lowest largest smallest biggest best
    worst top first last latest each every per different show list give find mention spend spent
    pay paid sell sold buy bought cost earn make made get got day month year time row
    still over under
"""
# No table of a user's starts with an underscore.
_SCHEMA = """
    CREATE TABLE _about (tables BLOB);
    CREATE TABLE _terms (term, owner, field, value, PRIMARY KEY (term, owner, field)) WITHOUT ROWID;
"""


@dataclass(frozen=True)
class SqlTable:
    name: str
    section: int
    """Which of the database's sections it was read from."""
    columns: tuple[SqlColumn, ...]
    rows: int
    remark: str
    second_header: str
    """A row that seems to head another table, whose rows are then among this one's."""
    period: tuple[str, ...]
    """The earliest and the latest day in its first column of dates, if it has one."""


class Mention(NamedTuple):
    """Words of a question that are a column's value or, without `value`, occur in its text."""

    words: str
    term: str
    table: str
    column: str
    value: str | None


class TableDatabase:
    """Answers queries on tables. It lives in memory, and is thread-safe."""

    def __init__(self, fill: Callable[[sqlite3.Connection], None]) -> None:
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        fill(self._connection)
        self._connection.execute("PRAGMA temp_store = MEMORY")
        (about,) = self._connection.execute("SELECT * FROM _about").fetchone()
        self.tables = msgspec.json.decode(about, type=tuple[SqlTable, ...])

    def run(self, query: str, check: Callable[[], object] = lambda: None) -> QueryResult:
        """Run a model's query. `check` may raise, to stop it."""
        with self._lock:
            return run_confined(self._connection, query, [t.name for t in self.tables], check)

    def mentions(self, question: str) -> list[Mention]:
        """Look up every run of a question's words, except within a longer match.

        A word that names a column or says what to compute is not looked for within text.
        """
        words, found, covered = _WORD.findall(question)[-_MOST_WORDS:], list[Mention](), set[int]()
        names = (f"{t.name} {column.name}" for t in self.tables for column in t.columns)
        asking = set(terms_of(" ".join([_ASKING, *names])))
        with self._lock:
            for length in range(_LONGEST_VALUE, 0, -1):
                for start in range(len(words) - length + 1):
                    run = range(start, start + length)
                    written = " ".join(words[start : start + length])
                    term = " ".join(terms_of(written))
                    rows = self._connection.execute("SELECT * FROM _terms WHERE term = ?", (term,))
                    if covered.isdisjoint(run) and (new := [Mention(written, *r) for r in rows]):
                        if not FILLERS.issuperset(written.lower().split()):
                            found += (each for each in new if each.value or term not in asking)
                        covered.update(run)
        return found


def terms_of(text: str) -> list[str]:
    """Split text into words, without case or the endings of an English plural."""
    return [_ENDING.sub("", word) for word in _WORD.findall(text.lower())]


def database_key(sections: Sequence[Section], stated: Conventions, owner: str) -> str:
    """Key a database on all that it is made from. Each conversation has its own, to purge."""
    content = hashlib.sha256()
    for section in sections:
        text = section.exact or section.text
        content.update(repr((_title(section), len(text))).encode())
        content.update(text.encode(errors="replace"))
    return digest(_CODE, content.hexdigest(), sorted(stated.items()), owner)


def open_database(
    sections: Sequence[Section],
    stated: Conventions,
    key: str,
    cache: Cache,
    owner: str,
    progress: OnProgress,
) -> TableDatabase:
    """Load a database from the cache, or build it if it is missing or damaged there."""
    if stored := cache.load(key, lambda data: TableDatabase(lambda new: new.deserialize(data))):
        return stored

    def build(database: sqlite3.Connection) -> None:
        _build(database, sections, stated, progress)
        if owner and cache.limit:
            cache.write(key, owner, [database.serialize()])

    return TableDatabase(build)


def _title(section: Section) -> str:
    sheet = section.where.removeprefix(SHEET)
    return sheet if sheet and not _DEFAULT_SHEET.fullmatch(sheet) else PurePath(section.name).stem


def _build(
    database: sqlite3.Connection,
    sections: Sequence[Section],
    stated: Conventions,
    progress: OnProgress,
) -> None:
    tables: dict[str, SqlTable] = {}
    database.executescript(_SCHEMA)
    for done, number in enumerate(reversed(range(len(sections)))):  # the newest keeps its name
        section = sections[number]

        def report(share: float, done: int = done) -> None:
            progress((done + share) / len(sections))

        report(0)
        grids = read_grids(section)
        for grid in grids:
            if len(grid.header) > _MOST_COLUMNS or not (
                typed := typed_columns(grid, stated, report)
            ):
                continue
            title = _title(section) if grid is grids[0] else next(filter(None, grid.header), "")
            name = sql_name(grid.title or title, tables, "table_1")
            overlong = f"{counted(grid.overlong, 'row')} of {name} had too many cells."
            columns, remark = tuple(column for column, _ in typed), overlong * bool(grid.overlong)
            found = (remark, second_header(grid), _period(typed))
            tables[name] = SqlTable(name, number, columns, len(grid.rows), *found)
            _insert(database, name, typed)
    about = msgspec.json.encode(list(reversed(tables.values())))
    database.execute("INSERT INTO _about VALUES (?)", [about])
    database.commit()


def _period(typed: Sequence[tuple[SqlColumn, list[Value]]]) -> tuple[str, ...]:
    dates = (values for column, values in typed if column.type == "DATE" and not column.ambiguity)
    days = [str(value) for value in next(dates, []) if value]
    return (min(days), max(days)) if days else ()


def _insert(
    database: sqlite3.Connection, name: str, typed: Sequence[tuple[SqlColumn, list[Value]]]
) -> None:
    """Whole numbers are stored as REAL too, so that a division keeps its fraction."""
    fields = (
        f"{c.name} {'TEXT COLLATE NOCASE' if c.type in ('TEXT', 'DATE') or c.ambiguity else 'REAL'}"
        for c, _ in typed
    )
    database.execute(f"CREATE TABLE {name} ({', '.join(fields)})")
    rows = zip(*(values for _, values in typed), strict=True)
    database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(typed))})", rows)
    for column, values in typed:
        if column.type == "TEXT":
            terms = ((term, name, column.name, value) for term, value in _terms(values))
            database.executemany("INSERT OR IGNORE INTO _terms VALUES (?, ?, ?, ?)", terms)


def _terms(values: Iterable[Value]) -> Iterator[tuple[str, str | None]]:
    words: set[str] = set()
    for value in dict.fromkeys(values):
        if isinstance(value, str):
            own = terms_of(value)
            if len(own) <= _LONGEST_VALUE:
                yield " ".join(own), value
            words.update(word for word in own if len(word) > 2 and not word.isdecimal())
    yield from ((word, None) for word in words)
