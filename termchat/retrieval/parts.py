"""Divides a document into parts, each of which a model can read at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from termchat.core.passages import Passage, Section
from termchat.retrieval.cutting import cut
from termchat.retrieval.places import passage_at, span_of
from termchat.tables.grids import header_above


@dataclass(frozen=True)
class DocumentSlice:
    """Consecutive pieces of one document, or the notes on consecutive parts of it."""

    document: str
    pieces: tuple[Passage, ...]

    def noted(self, text: str) -> Passage:
        """Turn a note on this slice into a passage, under the place that the slice covers."""
        return Passage(*span_of(self.pieces[0], self.pieces[-1], self.document), text)

    def halves(self) -> list["DocumentSlice"]:
        """Split a slice that turned out too large. A piece that is cut keeps its whole place."""
        size = sum(map(_size, self.pieces)) // 2 + 1
        pieces = [
            Passage(piece.name, piece.where, _header(piece, start) + piece.text[start:stop])
            for piece in self.pieces
            for start, stop in cut(piece.text, size)
        ]
        middle = len(pieces) // 2
        groups = filter(None, (pieces[:middle], pieces[middle:]))
        return [DocumentSlice(self.document, tuple(group)) for group in groups]


def divide(document: str, sections: Sequence[Section], size: int) -> list[DocumentSlice]:
    """Divide all of a document's text into parts of at most `size` bytes."""
    return gather(document, (piece for each in sections for piece in _pieces(each, size)), size)


def gather(document: str, pieces: Iterable[Passage], size: int) -> list[DocumentSlice]:
    """Group consecutive pieces into parts of at most `size` bytes."""
    groups: list[list[Passage]] = []
    used = 0
    for piece in pieces:
        cost = _size(piece) + len(piece.label.encode(errors="replace"))
        if not groups or used + cost > size:
            groups.append([])
            used = 0
        groups[-1].append(piece)
        used += cost
    return [DocumentSlice(document, tuple(group)) for group in groups]


def _pieces(section: Section, size: int) -> Iterator[Passage]:
    lines = counted = 0
    for start, stop in cut(section.text, size):
        lines, counted = lines + section.text.count("\n", counted, start), start
        yield passage_at(section, start, stop, lines)


def _header(piece: Passage, start: int) -> str:
    """A piece that begins within a Markdown table has its header, but not the rule under that."""
    rule = "|---|\n" * piece.text.startswith("| ")
    return header_above(Section(piece.name, "", rule + piece.text), len(rule) + start)


def _size(piece: Passage) -> int:
    return len(piece.text.encode(errors="replace"))
