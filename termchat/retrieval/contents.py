"""Turns one file's text into what the index keeps of it: passages, each with its terms and key."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from termchat.core.passages import Section
from termchat.retrieval.cutting import cut, titles
from termchat.retrieval.terms import as_title, indexed, words_of

PASSAGE_BYTES = 600
Integers = NDArray[np.int64]
Scores = NDArray[np.float32]
_Stored = list[tuple[str, str, int, str]]


class FileContent:
    """A file's sections without its name, as the index stores them."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @classmethod
    def of(cls, sections: Iterable[Section]) -> Self:
        stored: _Stored = [(s.where, s.text, s.first_line, s.exact) for s in sections]
        return cls(msgspec.json.encode(stored))

    @cached_property
    def key(self) -> int:
        return key_of(self.data)

    @property
    def sections(self) -> tuple[Section, ...]:
        return tuple(Section("", *each) for each in msgspec.json.decode(self.data, type=_Stored))


class Passages(NamedTuple):
    """A file's passages, as arrays of 64-bit integers."""

    first_row: int
    """The row of the first in the table of terms. The others follow it."""
    spans: bytes
    """For each, the number of its section, its start, its end, and the line ends before it."""
    keys: bytes
    """For each, the key of its text, under which its vector is kept."""


class CutPassage(NamedTuple):
    span: tuple[int, int, int, int]
    key: int
    terms: str


def cut_up(sections: Sequence[Section]) -> Iterator[CutPassage]:
    """Cut a file into passages. Their terms include their places and the titles over them."""
    for number, section in enumerate(sections):
        above: list[str] = []
        end = 0
        for start, stop in cut(section.text, PASSAGE_BYTES):
            text = section.text[start:stop]
            own, labels = titles(text), indexed(" ".join([section.where, *above[-1:]]))
            terms = " ".join([*indexed(text), *labels, *map(as_title, words_of(" ".join(own)))])
            span = (number, start, stop, section.text.count("\n", end, start))
            yield CutPassage(span, key_of(text.encode()), terms)
            above, end = own or above, stop


def key_of(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], signed=True)


def as_bytes(values: Sequence[object]) -> bytes:
    return np.array(values, np.int64).tobytes()


def integers(data: bytes) -> Integers:
    return np.frombuffer(data, np.int64)
