"""Tables, fitted to the width that there is."""

from functools import lru_cache
from itertools import zip_longest

from termchat.ui.markdown.blocks import Block
from termchat.ui.markdown.inline import inline_spans
from termchat.ui.markdown.rows import Column, Row, Span, width_of, wrap

_GAP = 3
_NARROWEST_CELL = 8
_SHARE_ON_THE_LEFT = {"text-align:right": 1.0, "text-align:center": 0.5}

Cells = tuple[tuple[Span, ...], ...]


def table_rows(table: Block, column: Column) -> list[Row]:
    lines = [line for section in table.children for line in section.children]
    sources = [tuple(cell.children[0].token.content for cell in line.children) for line in lines]
    header = _cells(sources[0], f"{column.style} bold")
    body = [_cells(source, column.style) for source in sources[1:]]
    wanted = [max(*map(width_of, cells), 1) for cells in zip(header, *body, strict=True)]
    room = column.width - _GAP * (len(wanted) - 1)
    if sum(min(width, _NARROWEST_CELL) for width in wanted) > room:
        return _records(header, body, column)

    widths = _share(wanted, room)
    shares = tuple(
        _SHARE_ON_THE_LEFT.get(str(cell.token.attrs.get("style")), 0) for cell in lines[0].children
    )
    rule = (" " * _GAP).join("─" * width for width in widths)
    rows = [*_line(header, widths, shares, column), column.decoration(Span(rule, "muted"))]
    laid_out = [_line(cells, widths, shares, column) for cells in body]
    wrapped = any(len(line) > 1 for line in laid_out)
    for index, line in enumerate(laid_out):
        if index and wrapped:
            rows.append(column.decoration(Span(rule, "border")))
        rows += line
    return rows


@lru_cache(256)
def _cells(sources: tuple[str, ...], style: str) -> Cells:
    return tuple(tuple(inline_spans(source, style)) for source in sources)


def _share(wanted: list[int], room: int) -> tuple[int, ...]:
    """Narrow columns get what they want, and wide ones equal parts of the rest."""
    widths = list(wanted)
    for served, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - served))
        room -= widths[index]
    return tuple(widths)


@lru_cache(256)
def _line(
    cells: Cells, widths: tuple[int, ...], shares: tuple[float, ...], column: Column
) -> list[Row]:
    wrapped = [wrap(cell, Column(width)) for cell, width in zip(cells, widths, strict=True)]
    rows = []
    for parts in zip_longest(*wrapped, fillvalue=Row()):
        spans: list[Span] = []
        owed = 0
        for part, width, share in zip(parts, widths, shares, strict=True):
            spare = width - width_of(part.spans)
            left = int(spare * share)
            spans += [Span(" " * (owed + left)), *part.spans]
            owed = spare - left + _GAP
        rows.append(Row(column.lead, tuple(span for span in spans if span.text)))
    return rows


def _records(header: Cells, body: list[Cells], column: Column) -> list[Row]:
    """For a table with too many columns: each line as a group of `heading: value` rows."""
    rows: list[Row] = []
    for cells in body or [((),) * len(header)]:
        if rows:
            rows.append(Row(column.lead))
        for heading, cell in zip(header, cells, strict=True):
            rows += wrap([*heading, Span(": ", "muted"), *cell], column)
    return rows
