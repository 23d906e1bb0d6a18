"""The passages of the documents that one question may draw on, numbered in their order."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from termchat.core.passages import Section
from termchat.retrieval.contents import Integers, Passages, Scores, integers
from termchat.retrieval.database import IndexDatabase, IndexLostError
from termchat.retrieval.terms import as_pattern, folded

_VECTORS_AT_A_TIME = 8192
_LARGEST_BYTE = 127


class IndexedFile(NamedTuple):
    sections: Sequence[Section]
    database: IndexDatabase
    passages: Passages


class Extent(NamedTuple):
    """A run of characters in a section."""

    section: Section
    start: int
    stop: int

    @property
    def text(self) -> str:
        return self.section.text[self.start : self.stop]


class Corpus:
    """Gives a figure for every passage at once: how often it has a term, or how near it is."""

    def __init__(self, files: Sequence[IndexedFile], databases: Sequence[IndexDatabase]) -> None:
        """New vectors go to the first of the `databases`."""
        self._files, self._databases = files, databases
        counts = np.array([len(file.passages.keys) // 8 for file in files], np.int64)
        self._file = np.repeat(np.arange(len(files)), counts)
        self._keys = integers(b"".join(file.passages.keys for file in files))
        spans = integers(b"".join(file.passages.spans for file in files))
        if len(spans) != 4 * len(self._keys):
            databases[-1].discard()
            raise IndexLostError("disk", "The index of the documents is damaged. Try again.")
        self._section, self._start, self._stop, line_ends = spans.reshape(-1, 4).T
        self.positions = np.arange(len(self._keys)) - (counts.cumsum() - counts)[self._file]
        """Each passage's number within its file."""
        self.lengths = self._stop - self._start
        self.continues = (self.positions > 0) & (np.diff(self._section, prepend=0) == 0)
        """Whether each passage has the one before it in its section."""
        self.starts_paragraph = line_ends > 1
        self._rows = [self._rows_in(database) for database in databases]
        names = [folded(file.sections[0].name) for file in files]
        self._names = "\0".join(names) if len(files) > 1 else ""
        self._name_ends = np.cumsum([len(name) + 1 for name in names])

    def __len__(self) -> int:
        return len(self._keys)

    def extent(self, passage: int) -> Extent:
        section = self._files[self._file[passage]].sections[self._section[passage]]
        return Extent(section, int(self._start[passage]), int(self._stop[passage]))

    def of_file(self, name: str) -> Integers:
        numbers = [n for n, file in enumerate(self._files) if file.sections[0].name == name]
        return np.flatnonzero(np.isin(self._file, numbers))

    def frequencies(self, phrase: str) -> Integers:
        """Count a term, or two in a row. A word of a file's path counts in all of its passages."""
        counts = np.zeros(len(self), np.int64)
        for database, rows in zip(self._databases, self._rows, strict=True):
            if last := rows.max(initial=0):
                counts += np.bincount(database.occurrences(phrase), minlength=last + 1)[rows]
        return counts + np.isin(self._file, self._named(phrase))

    def cosines(self, embedder: str, queries: Scores, passages: Integers) -> Scores:
        """Give each passage's cosine to each query, or NaN if it has no vector."""
        cosines = np.full((len(passages), len(queries)), np.nan, np.float32)
        width = queries.shape[1]
        for first in range(0, len(passages), _VECTORS_AT_A_TIME):
            keys = self._keys[passages[first : first + _VECTORS_AT_A_TIME]].tolist()
            found = self._vectors(embedder, keys)
            places = [n for n, key in enumerate(keys) if len(found.get(key, b"")) == width]
            stored = np.frombuffer(b"".join([found[keys[n]] for n in places]), np.int8)
            vectors = stored.reshape(-1, width).astype(np.float32)
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
            # Not `@`, whose threads would go on spinning while the model reads its prompt.
            cosines[first:][places] = np.einsum("ij,kj->ik", vectors, queries) / lengths
        return cosines

    def unembedded(self, embedder: str, passages: Sequence[int]) -> list[int]:
        """List those that have no vector, but only the first of several that have one text."""
        first = {int(self._keys[passage]): passage for passage in reversed(passages)}
        keys, lacking = list(first), set[int]()
        for start in range(0, len(keys), _VECTORS_AT_A_TIME):
            some = keys[start : start + _VECTORS_AT_A_TIME]
            lacking.update(first[key] for key in set(some) - self._vectors(embedder, some).keys())
        return [passage for passage in passages if passage in lacking]

    def add_vectors(self, embedder: str, passages: Sequence[int], vectors: Scores) -> None:
        """Keep a byte for each dimension, which moves a cosine by about a thousandth."""
        largest = np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9)
        rounded = np.rint(vectors / largest * _LARGEST_BYTE).astype(np.int8)
        keys = self._keys[list(passages)].tolist()
        self._databases[0].add_vectors(embedder, dict(zip(keys, map(bytes, rounded), strict=True)))

    def _named(self, term: str) -> Integers:
        """List the files whose paths have a term."""
        places = [found.start() for found in re.finditer(as_pattern(term), self._names)]
        return np.searchsorted(self._name_ends, places, "right")

    def _vectors(self, embedder: str, keys: Sequence[int]) -> dict[int, bytes]:
        return {
            key: v for each in self._databases for key, v in each.vectors(embedder, keys).items()
        }

    def _rows_in(self, database: IndexDatabase) -> Integers:
        """Give each passage's row in a database, or 0, which no row is, if it is in another."""
        firsts = [file.passages.first_row * (file.database is database) for file in self._files]
        first = np.array(firsts, np.int64)[self._file]
        return np.where(first, first + self.positions, 0)
