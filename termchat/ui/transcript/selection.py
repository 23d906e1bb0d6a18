"""Finds and extracts passages of text in wrapped rows."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from termchat.ui.markdown.rows import Row
from termchat.ui.transcript.branch_layout import BranchLayout, RowPosition

_WORD = re.compile(r"\w+(?:['’.-]\w+)*|\S")


class Point(NamedTuple):
    """The position of one character in the transcript."""

    place: RowPosition
    character: int
    """Counted in the row's text; negative in the decoration before it."""


class TextRange(NamedTuple):
    """The text between two points, such as a selection."""

    start: Point
    end: Point

    def within(self, place: RowPosition, row: Row) -> tuple[int, int] | None:
        """The range of characters that it covers on a row."""
        if not self.start.place <= place <= self.end.place:
            return None
        start = max(self.start.character, 0) if place == self.start.place else 0
        end = self.end.character if place == self.end.place else len(row.text)
        return start, max(end, start)


def text_of(text_range: TextRange, branch: BranchLayout) -> str:
    """The text as it was before wrapping, without decorations."""
    first, last = text_range.start.place, text_range.end.place
    parts: list[str] = []
    for index in range(first.message, min(last.message + 1, len(branch))):
        for number, row in enumerate(branch.view(index).rows):
            place = RowPosition(index, number)
            if covered := text_range.within(place, row):
                if place != first:
                    parts.append("\n" if row.joint is None else row.joint)
                if place != first or text_range.start.character < 0:
                    parts.append(row.marker)
                parts.append(row.text[slice(*covered)])
    return "".join(parts).strip("\n")


def matches(pattern: re.Pattern[str], rows: Sequence[Row]) -> Iterator[tuple[int, int, int]]:
    """The row, start and end of each match. One that was wrapped comes as a part for each row."""
    parts, starts, length = [], [], 0
    for row in rows:
        joint, text = "\n" if row.joint is None else row.joint, row.text
        parts += [joint, text]
        starts.append(length + len(joint))
        length += len(joint) + len(text)
    for match in pattern.finditer("".join(parts)):
        first = max(bisect_right(starts, match.start()) - 1, 0)
        for number in range(first, bisect_right(starts, match.end() - 1)):
            yield number, max(match.start() - starts[number], 0), match.end() - starts[number]


def character_at(row: Row, cell: int) -> int:
    """The index of the character on a cell, counting from the start of the row's text."""
    text = row.text
    return bisect_right(range(1, len(text) + 1), cell, key=lambda end: cell_len(text[:end]))


def word_at(point: Point, rows: Sequence[Row]) -> TextRange | None:
    for word in _WORD.finditer(rows[point.place.row].text):
        if word.start() <= point.character < word.end():
            return TextRange(Point(point.place, word.start()), Point(point.place, word.end()))
    return None


def line_at(point: Point, rows: Sequence[Row]) -> TextRange | None:
    """The whole line, over as many rows as it was wrapped to."""
    index, first = point.place
    if not rows[first].spans:
        return None
    last = first
    while rows[first].joint is not None:
        first -= 1
    while rows[last + 1].joint is not None and rows[last + 1].spans:
        last += 1
    return TextRange(
        Point(RowPosition(index, first), 0), Point(RowPosition(index, last), len(rows[last].text))
    )
