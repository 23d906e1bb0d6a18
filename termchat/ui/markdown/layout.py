"""One pass from Markdown source to rows."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from termchat.ui.markdown.blocks import Block, parse
from termchat.ui.markdown.code import bottom_edge, closed_code, open_line, top_edge
from termchat.ui.markdown.inline import inline_spans
from termchat.ui.markdown.rows import Column, Row, Span, wrap
from termchat.ui.markdown.table import table_rows

_BULLETS = "•◦▪"
_HEADINGS = {"h1": "bold accent", "h2": "bold accent"}
_LISTS = ("bullet_list_open", "ordered_list_open")
_LONGEST_REMEMBERED = 2000
_QUOTE_BAR = Span("▎ ", "muted")


class Start(NamedTuple):
    """Where a top-level block, or an item of a top-level list, begins."""

    line: int
    row: int
    number: int | None = None
    """The number shown on it, which depends on the items before."""


@dataclass
class OpenFence:
    """A fenced code block that reaches the end of the source, as of its last full line."""

    language: str
    column: Column
    mark: str
    indent: int | None
    """The spaces before its lines; None if it takes the parser to read them."""
    row: int
    """Where the rows of the last, partial line begin."""
    inside: str
    """See `open_line`."""


class Layout:
    """The rows for a source, with the places from which a longer source could be taken up.

    What one block looks like never depends on the blocks after it. So a list is spaced item by
    item as it was typed, rather than loose or tight as a whole.
    """

    def __init__(self, source: str, column: Column, first_number: int | None = None) -> None:
        self.lines = source.split("\n")
        self.rows: list[Row] = []
        self.starts: list[Start] = []
        self.fence: OpenFence | None = None
        self._first_number = first_number
        self._bullets_around = 0
        # With a newline added, even an empty last line counts as a line.
        self._blocks(parse(source + "\n"), column)

    def _blocks(self, blocks: list[Block], column: Column) -> None:
        for index, block in enumerate(blocks):
            top_level = block.token.level == 0
            if index and (top_level or self._follows_blank(block)):
                self.rows.append(Row(column.lead))
            if block.token.type in _LISTS:
                self._list(block, column)
                continue
            if top_level:
                self.starts.append(Start(block.lines.start, len(self.rows)))
            self._block(block, column)

    def _follows_blank(self, block: Block) -> bool:
        return not self.lines[block.lines.start - 1].strip(" \t>")

    def _may_head_a_table(self, block: Block) -> bool:
        first, second = [*self.lines[block.lines.start : block.lines.start + 2], ""][:2]
        return "|" in first and not second.strip(" \t|:-")

    def _block(self, block: Block, column: Column) -> None:
        token = block.token
        match token.type:
            case "paragraph_open":
                source = block.children[0].token.content
                short = len(source) <= _LONGEST_REMEMBERED
                self.rows += (_remembered_paragraph if short else _paragraph)(source, column)
            case "heading_open":
                heading = column._replace(
                    style=f"{_HEADINGS.get(token.tag, 'bold')} {column.style}"
                )
                self.rows += _paragraph(block.children[0].token.content, heading)
            case "blockquote_open":
                self._container(block, column.indented(_QUOTE_BAR))
            case "table_open":
                self.rows += table_rows(block, column)
            case "hr":
                self.rows.append(column.decoration(Span("─" * column.width, "border")))
            case _:
                self._code(block, column)

    def _container(self, block: Block, column: Column) -> None:
        if block.children:
            self._blocks(block.children, column)
        else:
            self.rows.append(Row(column.lead))

    def _list(self, block: Block, column: Column) -> None:
        top_level = block.token.level == 0
        number = None
        if block.token.type == "ordered_list_open":
            resumed = self._first_number if top_level and not self.rows else None
            number = int(block.token.attrs.get("start", 1)) if resumed is None else resumed
        for index, item in enumerate(block.children):
            if index and self._follows_blank(item):
                self.rows.append(Row(column.lead))
            # Without the list before it, an item could be read as the header of a table.
            if top_level and not (index and self._may_head_a_table(item)):
                self.starts.append(Start(item.lines.start, len(self.rows), number))
            self._item(item, column, number)
            number = None if number is None else number + 1

    def _item(self, item: Block, column: Column, number: int | None) -> None:
        marker = "- " if number is None else f"{number}. "
        shown = f"{_BULLETS[self._bullets_around % len(_BULLETS)]} " if number is None else marker
        inner = column.indented(Span(" " * len(marker)))
        first = len(self.rows)
        self._bullets_around += number is None
        self._container(item, inner)
        self._bullets_around -= number is None
        if inner is not column:
            row, place = self.rows[first], len(column.lead)
            lead = (*column.lead, Span(shown, "muted"), *row.lead[place + 1 :])
            indent = " " * sum(len(span.text) for span in column.lead if span.text.isspace())
            self.rows[first] = row._replace(lead=lead, marker=indent + marker + row.marker.lstrip())

    def _code(self, block: Block, column: Column) -> None:
        code = block.token.content.removesuffix("\n")
        self.rows.append(top_edge(column, block.token.info))
        if self._is_open(block):
            self._open_fence(block, code.split("\n"), column)
        elif block.token.content:
            self.rows += closed_code(code, block.language, column)
        self.rows.append(bottom_edge(column))

    def _is_open(self, block: Block) -> bool:
        lines_within = block.token.content.count("\n")
        return (
            block.token.type == "fence"
            and block.lines.stop == len(self.lines)
            and 0 < lines_within == len(block.lines) - 1
        )

    def _open_fence(self, block: Block, lines: list[str], column: Column) -> None:
        inside = ""
        for line in lines[:-1]:
            rows, inside = _remembered_line(line, block.language, column, inside)
            self.rows += rows
        before = self.lines[block.lines.start].partition(block.token.markup)[0]
        indent = None if before.strip(" ") or self._may_head_a_table(block) else len(before)
        mark = block.token.markup[0]
        self.fence = OpenFence(block.language, column, mark, indent, len(self.rows), inside)
        self.rows += last_line_rows(lines[-1], self.fence)


def last_line_rows(line: str, fence: OpenFence) -> list[Row]:
    """Nothing for what may yet become the closing fence, lest the block grow and shrink again."""
    if not line.strip(f" \t{fence.mark}"):
        return []
    return open_line(line, fence.language, fence.column, fence.inside)[0]


def _paragraph(source: str, column: Column) -> list[Row]:
    return wrap(inline_spans(source, column.style), column)


# A quote or a list item is laid out anew until it ends, though most of it stays the same.
_remembered_line = lru_cache(512)(open_line)
_remembered_paragraph = lru_cache(512)(_paragraph)
