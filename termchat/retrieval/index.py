"""A full-text index of one document's passages, in SQLite's FTS5."""

import hashlib
import math
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from termchat.media.extraction import OnProgress
from termchat.media.sections import Section
from termchat.retrieval.cutting import cut, titles
from termchat.retrieval.terms import TERM_PUNCTUATION, as_title, indexed, words_of
from termchat.system.cache import Cache, code_key, digest

PASSAGE_BYTES = 600
_CODE = code_key(__name__)
_MOST_HITS = 2000
_PASSAGES_PER_REPORT = 200
_SCHEMA = f"""
    PRAGMA temp_store = MEMORY;
    CREATE TABLE spans (section INTEGER, start INTEGER, stop INTEGER);
    CREATE VIRTUAL TABLE terms USING fts5(
        words, further, content='', tokenize="ascii tokenchars '{TERM_PUNCTUATION}'"
    );
"""


class Extent(NamedTuple):
    """A run of characters in one of a document's sections."""

    section: int
    start: int
    stop: int


class PassageIndex:
    """Says which passages hold a term. It lives in memory, and the cache keeps a copy."""

    def __init__(self, sections: Sequence[Section], database: sqlite3.Connection) -> None:
        self.sections, self._database, self._lock = sections, database, threading.Lock()
        weakref.finalize(self, database.close)
        self.extents = [Extent(*row) for row in database.execute("SELECT * FROM spans")]
        """The passages, in the document's order."""

    def text(self, extent: Extent) -> str:
        return self.sections[extent.section].text[extent.start : extent.stop]

    def gap_after(self, passage: int) -> str | None:
        """Return the blank space between a passage and the next, or None where a section ends."""
        if not 0 <= passage < len(self.extents) - 1:
            return None
        first, second = self.extents[passage : passage + 2]
        if first.section != second.section:
            return None
        return self.text(Extent(first.section, first.stop, second.start))

    def count(self, phrase: str) -> int:
        """Count the passages that hold these terms, one after the other."""
        return int(self._rows("SELECT count(*) FROM terms WHERE terms MATCH ?", phrase)[0][0])

    def hits(self, phrase: str, count: int) -> list[tuple[int, float]]:
        """Find the passages where a phrase weighs most, by BM25 without its factor for rarity.

        That factor is taken out because it has to come from all documents together.
        """
        rarity = math.log((len(self.extents) - count + 0.5) / (count + 0.5))
        rarity = rarity if rarity > 0 else 1e-6  # as FTS5 has it
        order = f"ORDER BY rank LIMIT {_MOST_HITS}" if count > _MOST_HITS else ""
        rows = self._rows(f"SELECT rowid, rank FROM terms WHERE terms MATCH ? {order}", phrase)
        return [(int(number), -rank / rarity) for number, rank in rows]

    def _rows(self, query: str, phrase: str) -> list[tuple[float, ...]]:
        quoted = '"' + phrase.replace('"', '""') + '"'  # which FTS5 never reads as its syntax
        with self._lock:
            return self._database.execute(query, (quoted,)).fetchall()


def content_key(sections: Sequence[Section]) -> str:
    """Return a cache key that depends on the text, and not on where it is stored."""
    content = hashlib.sha256()
    for section in sections:
        content.update(repr((section.name, section.where, len(section.text))).encode())
        content.update(section.text.encode(errors="replace"))
    return digest(_CODE, content.hexdigest())


def open_index(
    sections: Sequence[Section], key: str, cache: Cache, owner: str, progress: OnProgress
) -> PassageIndex:
    """Load an index from the cache, or build it if it is missing or damaged there."""
    if stored := cache.load(key, lambda data: _index(sections, lambda new: new.deserialize(data))):
        return stored

    def build(database: sqlite3.Connection) -> None:
        _build(database, sections, progress)
        if cache.limit:
            cache.write(key, owner, [database.serialize()])

    return _index(sections, build)


def _index(sections: Sequence[Section], fill: Callable[[sqlite3.Connection], None]) -> PassageIndex:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    try:
        fill(database)
        return PassageIndex(sections, database)
    except BaseException:
        database.close()
        raise


def _build(database: sqlite3.Connection, sections: Sequence[Section], progress: OnProgress) -> None:
    total, done = sum(len(section.text) for section in sections), 0
    database.executescript(_SCHEMA)
    with database:
        for number, (extent, labels) in enumerate(_passages(sections)):
            if number % _PASSAGES_PER_REPORT == 0:
                progress(done / total)
            words, further = indexed(sections[extent.section].text[extent.start : extent.stop])
            database.execute("INSERT INTO spans VALUES (?, ?, ?)", extent)
            database.execute(
                "INSERT INTO terms (rowid, words, further) VALUES (?, ?, ?)",
                (number, words, f"{further} {labels}"),
            )
            done += extent.stop - extent.start


def _passages(sections: Sequence[Section]) -> Iterator[tuple[Extent, str]]:
    """Yield each passage with the terms of its file, its place, and the titles over and in it."""
    several = len({section.name for section in sections}) > 1
    for number, section in enumerate(sections):
        above: list[str] = []
        for start, stop in cut(section.text, PASSAGE_BYTES):
            own = titles(section.text[start:stop])
            labels = indexed(" ".join([section.name * several, section.where, *above[-1:]]))
            defined = map(as_title, words_of(" ".join(own)))
            yield Extent(number, start, stop), " ".join([*labels, *defined])
            above = own or above
