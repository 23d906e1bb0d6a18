"""One pass from Markdown source to rows."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from termchat.ui.markdown.blocks import Block, parse
from termchat.ui.markdown.code import bottom_edge, closed_code, open_line, top_edge
from termchat.ui.markdown.inline import inline_spans, parse_inline
from termchat.ui.markdown.paragraph import ends_in_formula, paragraph_rows
from termchat.ui.markdown.rows import TAB_SIZE, Column, Row, Span, wrap
from termchat.ui.markdown.table import GrowingTable

_BULLETS = "•◦▪"
_HEADINGS = {"h1": "bold accent", "h2": "bold accent"}
_LISTS = ("bullet_list_open", "ordered_list_open")
_LONGEST_REMEMBERED = 2000
_MATHS = {"maths", "unfinished_maths"}
_TASK_BOXES = ("[ ] ", "[x] ", "[X] ")
_QUOTE_BAR = Span("▎ ", "muted")


class Start(NamedTuple):
    """Where a top-level block, or an item of a top-level list, begins."""

    line: int
    row: int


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

    def __init__(self, source: str, column: Column, tables: dict[int, GrowingTable]) -> None:
        """`tables` has, by their first line, those whose earlier lines are not in the source."""
        self.lines = source.split("\n")
        self.rows: list[Row] = []
        self.starts: list[Start] = []
        self.fence: OpenFence | None = None
        self.tables = tables
        self.absorbed: set[int] = set()
        """The lines that their tables now hold, and that a longer source must leave out."""
        self._bullets_around = 0
        # With a newline added, even an empty last line counts as a line.
        blocks, undecided = parse(source + "\n")
        self._blocks(blocks, column)
        if undecided is not None:
            self.starts = [start for start in self.starts if start.line < undecided]

    def _blocks(self, blocks: list[Block], column: Column) -> None:
        for index, block in enumerate(blocks):
            top_level = block.token.level == 0
            if index and (top_level or block.token.type in _MATHS or self._stands_apart(block)):
                self.rows.append(Row(column.lead))
            if block.token.type in _LISTS:
                self._list(block, column)
                continue
            if top_level:
                self.starts.append(Start(block.lines.start, len(self.rows)))
            self._block(block, column)

    def _stands_apart(self, block: Block) -> bool:
        follows_blank = not self.lines[block.lines.start - 1].strip(" \t>")
        return follows_blank or ends_in_formula(self.rows)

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
                self.rows += wrap(
                    inline_spans(block.children[0].token.content, heading.style), column
                )
            case "maths":
                self.rows += paragraph_rows(list(parse_inline(token.content, column.style)), column)
            case "unfinished_maths":
                source = token.content.expandtabs(TAB_SIZE)
                self.rows += wrap([Span(source, f"{column.style} code_inline")], column)
            case "blockquote_open":
                self._container(block, column.indented(_QUOTE_BAR))
            case "table":
                self._table(block, column)
            case "hr":
                self.rows.append(column.decoration(Span("─" * column.width, "border")))
            case _:
                self._code(block, column)

    def _container(self, block: Block, column: Column) -> None:
        if block.children:
            self._blocks(block.children, column)
        else:
            self.rows.append(Row(column.lead))

    def _table(self, block: Block, column: Column) -> None:
        header, delimiter, *body = block.token.content.split("\n")
        start, stop = block.lines.start, block.lines.stop
        table = self.tables.get(start) or GrowingTable(header, delimiter, column)
        growing = body.pop() if body and stop == len(self.lines) else ""
        for line in body:
            table.add(line)
        if body:
            self.tables[start] = table
            self.absorbed.update(range(start + 2, start + 2 + len(body)))
        self.rows += table.rows(growing)

    def _list(self, block: Block, column: Column) -> None:
        for index, item in enumerate(block.children):
            if index and self._stands_apart(item):
                self.rows.append(Row(column.lead))
            # Without the list before it, an item could be read as the header of a table.
            if block.token.level == 0 and not (index and self._may_head_a_table(item)):
                self.starts.append(Start(item.lines.start, len(self.rows)))
            self._item(item, column)

    def _item(self, item: Block, column: Column) -> None:
        # Numbers are never corrected, and a plus stays one: they may be years, ranks or signs.
        marker = f"{item.token.info}{item.token.markup} "
        is_bullet = marker in ("- ", "* ")
        shown = f"{_BULLETS[self._bullets_around % len(_BULLETS)]} " if is_bullet else marker
        style = "muted"
        inner = column.indented(Span(" " * len(shown)))
        if inner is not column and (box := _take_task_box(item)):
            marker += box
            shown = ("" if is_bullet else shown) + ("☐ " if box == "[ ] " else "☑ ")
            style = "muted" if box == "[ ] " else "success"
            lead = (*column.lead, Span(" " * len(shown)))
            inner = Column(column.width - len(shown), lead, column.style)
        first = len(self.rows)
        if inner is column:  # too narrow to indent
            self.rows += wrap([Span(shown.rstrip(), style)], column)
        self._bullets_around += is_bullet
        self._container(item, inner)
        self._bullets_around -= is_bullet
        if inner is not column:
            row, place = self.rows[first], len(column.lead)
            lead = (*column.lead, Span(shown, style), *row.lead[place + 1 :])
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


def _take_task_box(item: Block) -> str:
    """Remove the `[ ] ` or `[x] ` that an item starts with, if it does, and return it."""
    if not item.children or item.children[0].token.type != "paragraph_open":
        return ""
    text = item.children[0].children[0].token
    box = f"{text.content} "[:4]
    if box not in _TASK_BOXES:
        return ""
    text.content = text.content[4:]
    return box


def _paragraph(source: str, column: Column) -> list[Row]:
    return paragraph_rows(inline_spans(source, column.style), column)


# A quote or a list item is laid out anew until it ends, though most of it stays the same.
_remembered_line = lru_cache(512)(open_line)
_remembered_paragraph = lru_cache(512)(_paragraph)
