"""Lays out tables to fit the width that there is."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from termchat.ui.markdown.inline import inline_spans
from termchat.ui.markdown.rows import Column, Row, Span, width_of, wrap
from termchat.ui.markdown.table_syntax import alignments, cells, is_whole_row

_GAP = 3
_NARROWEST_CELL = 8

Cells = list[list[Span]]


class _TableShape(NamedTuple):
    """All that the rows of a table's line depend on, besides its cells."""

    widths: tuple[int, ...]
    """The columns' widths. There are none if they do not fit, and each line is then a record."""
    ruled: bool
    """Whether the lines have rules between them, because some cell takes several rows."""


class GrowingTable:
    """A table that grows. Its earlier lines are laid out again only if a column's width changes."""

    def __init__(self, header: str, delimiter: str, column: Column) -> None:
        self._column = column
        self._aligns = alignments(header, delimiter)
        self._framed = header.endswith("|")
        self._header = self._cells(header, f"{column.style} bold")
        self._header_widths = _widest([1] * len(self._aligns), self._header)
        self._body: list[Cells] = []
        self._body_widths = [0] * len(self._aligns)
        self._has_breaks = False
        self._shape: _TableShape | None = None
        self._rows: list[Row] = []
        self._laid_out = 0

    def add(self, line: str) -> None:
        """Add a line that will not change."""
        self._body.append(self._cells(line, self._column.style))
        self._body_widths = _widest(self._body_widths, self._body[-1])
        self._has_breaks |= _has_breaks(self._body[-1])

    def rows(self, growing: str = "") -> list[Row]:
        """Return the rows. `growing` is the last line, if that is still being written."""
        last = self._cells(growing, self._column.style)
        shape = last_shape = self._shape_with(last)
        # Half a cell can be wider than the whole, as `**a` is. It must not move the lines above.
        if self._framed and not is_whole_row(growing, len(last)):
            shape = self._shape_with([[] for _ in last])
            fits = last_shape.widths and shape.widths
            last_shape = last_shape._replace(ruled=shape.ruled) if fits else shape
        if shape != self._shape:
            self._shape, self._rows, self._laid_out = shape, self._header_rows(shape), 0
        for index in range(self._laid_out, len(self._body)):
            self._rows += self._line_rows(self._body[index], shape, first=index == 0)
        self._laid_out = len(self._body)
        if growing or not self._rows:
            return self._rows + self._line_rows(last, last_shape, first=not self._body)
        return self._rows

    def _cells(self, line: str, style: str) -> Cells:
        return [inline_spans(cell, style, in_table=True) for cell in cells(line, len(self._aligns))]

    def _shape_with(self, last: Cells) -> _TableShape:
        body = _widest(self._body_widths, last)
        wanted = list(map(max, body, self._header_widths))
        room = self._column.width - _GAP * (len(wanted) - 1)
        if sum(min(width, _NARROWEST_CELL) for width in wanted) > room:
            return _TableShape((), ruled=False)
        widths = _fit_widths(wanted, room)
        wraps = any(needed > width for needed, width in zip(body, widths, strict=True))
        return _TableShape(widths, wraps or self._has_breaks or _has_breaks(last))

    def _header_rows(self, shape: _TableShape) -> list[Row]:
        if not shape.widths:
            return []
        return [*self._side_by_side(self._header, shape), self._rule(shape, "muted")]

    def _line_rows(self, line: Cells, shape: _TableShape, *, first: bool) -> list[Row]:
        if not shape.widths:
            return [Row(self._column.lead)] * (not first) + self._record_rows(line)
        rule = [self._rule(shape, "border")] if shape.ruled and not first else []
        return rule + self._side_by_side(line, shape)

    def _rule(self, shape: _TableShape, style: str) -> Row:
        rule = (" " * _GAP).join("─" * width for width in shape.widths)
        return self._column.decoration(Span(rule, style))

    def _side_by_side(self, line: Cells, shape: _TableShape) -> list[Row]:
        wrapped = map(wrap, line, map(Column, shape.widths))
        rows = []
        for parts in zip_longest(*wrapped, fillvalue=Row()):
            spans: list[Span] = []
            padding = 0
            for part, width, share in zip(parts, shape.widths, self._aligns, strict=True):
                spare = width - width_of(part.spans)
                left = int(spare * share)
                spans += [Span(" " * (padding + left)), *part.spans]
                padding = spare - left + _GAP
            rows.append(Row(self._column.lead, tuple(span for span in spans if span.text)))
        return rows

    def _record_rows(self, line: Cells) -> list[Row]:
        """Lay out a line of a table with too many columns as a `heading: value` row for each."""
        rows = []
        for heading, cell in zip(self._header, line, strict=True):
            rows += wrap([*heading, Span(": ", "muted"), *cell], self._column)
        return rows


def _widest(widths: Sequence[int], line: Cells) -> list[int]:
    texts = ("".join([span.text for span in cell]) for cell in line)
    pairs = zip(widths, texts, strict=True)
    return [max(width, *map(cell_len, text.split("\n"))) for width, text in pairs]


def _has_breaks(line: Cells) -> bool:
    return any("\n" in span.text for cell in line for span in cell)


def _fit_widths(wanted: list[int], room: int) -> tuple[int, ...]:
    """Give narrow columns the width that they want, and wide ones equal parts of the rest."""
    widths = list(wanted)
    waiting = sorted(range(len(wanted)), key=wanted.__getitem__, reverse=True)
    while waiting and wanted[waiting[-1]] <= room // len(waiting):
        room -= wanted[waiting.pop()]
    # From left to right, so that the odd cell does not go back and forth as the columns grow.
    for served, index in enumerate(sorted(waiting)):
        widths[index] = room // (len(waiting) - served)
        room -= widths[index]
    return tuple(widths)
