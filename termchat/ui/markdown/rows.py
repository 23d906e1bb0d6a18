"""Rows of styled text as plain data, which is cheap to compare and outlives a change of theme."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len, split_graphemes

TAB_SIZE = 4
_NARROWEST = 8


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    style: str = ""
    """Words of a Rich style, among which the name of a palette entry stands for its colour."""
    action: Hashable = None
    """What a click on the span asks for."""


class Row(NamedTuple):
    """One line on the screen, after wrapping."""

    lead: tuple[Span, ...] = ()
    """The decoration before the text. It is neither searched nor selected."""
    spans: tuple[Span, ...] = ()
    joint: str | None = None
    """What wrapping took out between the row above and this one; None where a line starts."""
    marker: str = ""
    """What stands for the lead in copied text: a list's bullet or number."""
    fill: str = ""
    """The style under the spans, which runs on to the right edge."""

    @property
    def text(self) -> str:
        return "".join([span.text for span in self.spans])


class Column(NamedTuple):
    """The width, indentation and style with which text is laid out."""

    width: int
    lead: tuple[Span, ...] = ()
    style: str = ""

    def indented(self, lead: Span) -> "Column":
        """Return the column to the right of `lead`, or this one if that would be too narrow."""
        width = self.width - cell_len(lead.text)
        return Column(width, (*self.lead, lead), self.style) if width >= _NARROWEST else self

    def decoration(self, *spans: Span) -> Row:
        """Return a row that is all lead, which adds no line to copied text."""
        return Row((*self.lead, *spans), joint="")


def width_of(spans: Iterable[Span]) -> int:
    return sum([cell_len(span.text) for span in spans])


def shorten(text: str, width: int) -> str:
    """Fit `text` into `width` cells, ending it in an ellipsis if it is cut."""
    if cell_len(text) <= width:
        return text
    return text[: next(_breaks(text, width - 1, words=False))[1]] + "…" if width > 1 else ""


def split_spans(spans: Sequence[Span], ranges: Iterable[tuple[int, int]]) -> list[tuple[Span, ...]]:
    """Return the spans within each range of characters. The ranges must ascend."""
    starts = [0, *accumulate([len(span.text) for span in spans])]
    parts = []
    for start, end in ranges:
        touched = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        part = [
            Span(text, spans[i].style, spans[i].action)
            for i in touched
            if (text := spans[i].text[max(start - starts[i], 0) : end - starts[i]])
        ]
        parts.append(tuple(part))
    return parts


def wrap(spans: Sequence[Span], column: Column, *, words: bool = True, fill: str = "") -> list[Row]:
    """Break text at its newlines and at the column's width, between words unless told not to."""
    ranges: list[tuple[int, int]] = []
    joints: list[str | None] = []
    offset = 0
    for line in "".join([span.text for span in spans]).split("\n"):
        previous_end = None
        for start, end in _breaks(line, max(column.width, 1), words=words):
            ranges.append((offset + start, offset + end))
            joints.append(None if previous_end is None else line[previous_end:start])
            previous_end = end
        offset += len(line) + 1
    parts = split_spans(spans, ranges)
    return [
        Row(column.lead, part, joint, "", fill) for part, joint in zip(parts, joints, strict=True)
    ]


def _breaks(line: str, width: int, *, words: bool) -> Iterator[tuple[int, int]]:
    """Yield the range of characters on each row. No break falls inside a grapheme."""
    starts: Sequence[int]
    cells: Sequence[int]
    if line.isascii():
        starts = cells = range(len(line) + 1)
    else:
        graphemes, _ = split_graphemes(line)
        starts = [*(start for start, _, _ in graphemes), len(line)]
        cells = [0, *accumulate([size for _, _, size in graphemes])]
    first = 0
    while cells[-1] - cells[first] > width and first + 2 < len(starts):
        after = max(bisect_right(cells, cells[first] + width) - 1, first + 1)
        start, end = starts[first], starts[after]
        # Scripts with wide characters have no spaces, and may break anywhere.
        narrow = cells[after + 1] - cells[after] < 2
        if words and narrow and (space := line.rfind(" ", start, end + 1)) > start:
            end, after = space, bisect_left(starts, space + 1)
        yield start, end
        first = after
    if first == 0 or starts[first] < len(line):
        yield starts[first], len(line)
