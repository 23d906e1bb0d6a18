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

    position: RowPosition
    character: int
    """The index in the row's text, which is negative in the decoration before that."""


class TextRange(NamedTuple):
    """The text between two points, such as a selection."""

    start: Point
    end: Point

    def within(self, position: RowPosition, row: Row) -> tuple[int, int] | None:
        """Return the range of characters that this covers on a row, if it reaches the row."""
        if not self.start.position <= position <= self.end.position:
            return None
        start = max(self.start.character, 0) if position == self.start.position else 0
        end = self.end.character if position == self.end.position else len(row.text)
        return start, max(end, start)


def text_of(text_range: TextRange, branch: BranchLayout) -> str:
    """Return the text in a range as it was before wrapping, without decorations."""
    first, last = text_range.start.position, text_range.end.position
    parts: list[str] = []
    for index in range(first.message, min(last.message + 1, len(branch))):
        for number, row in enumerate(branch.view(index).rows):
            position = RowPosition(index, number)
            if covered := text_range.within(position, row):
                if position != first:
                    parts.append("\n" if row.joint is None else row.joint)
                if position != first or text_range.start.character < 0:
                    parts.append(row.marker)
                parts.append(row.text[slice(*covered)])
    return "".join(parts).strip("\n")


def matches(pattern: re.Pattern[str], rows: Sequence[Row]) -> Iterator[tuple[int, int, int]]:
    """Yield the row, start and end of each match. A wrapped match has a part for each row."""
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
    """Return the index of the character on a cell, counted from the start of the row's text."""
    text = row.text
    return bisect_right(range(1, len(text) + 1), cell, key=lambda end: cell_len(text[:end]))


def word_at(point: Point, rows: Sequence[Row]) -> TextRange | None:
    for word in _WORD.finditer(rows[point.position.row].text):
        if word.start() <= point.character < word.end():
            return TextRange(Point(point.position, word.start()), Point(point.position, word.end()))
    return None


def line_at(point: Point, rows: Sequence[Row]) -> TextRange | None:
    """Return the whole line at a point, over as many rows as it was wrapped to."""
    index, first = point.position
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
