"""Lays out Markdown source as rows, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from termchat.ui.markdown.blocks import Block, parse
from termchat.ui.markdown.code import bottom_edge, closed_code_rows, open_code_line, top_edge
from termchat.ui.markdown.inline import DisplayedFormula, inline_spans, parse_inline
from termchat.ui.markdown.rows import TAB_SIZE, Column, Row, Span, split_spans, wrap
from termchat.ui.markdown.table import GrowingTable

_BULLETS = "•◦▪"
_HEADINGS = {"h1": "bold accent", "h2": "bold accent"}
_LISTS = ("bullet_list_open", "ordered_list_open")
_LONGEST_CACHED = 2000
_MATHS = {"maths", "unfinished_maths"}
_TASK_BOXES = ("[ ] ", "[x] ", "[X] ")
_QUOTE_BAR = Span("▎ ", "muted")
_FORMULA_INDENT = Span("  ", "muted")


class BlockStart(NamedTuple):
    """The line and the row on which a top-level block, or an item of a top-level list, begins."""

    line: int
    row: int


@dataclass
class OpenFence:
    """A fenced code block that reaches the end of the source, as of its last full line."""

    language: str
    column: Column
    mark: str
    indent: int | None
    """The number of spaces before its lines, or None if it takes the parser to strip them."""
    row: int
    """The index of the first row of the last, partial line."""
    opener: str
    """What opened the long string or comment that is still open, if one is."""


class Layout:
    """The rows for a source, with the places from which the layout of a longer source can resume.

    What one block looks like never depends on the blocks after it. So a list is spaced item by
    item as it was typed, rather than loose or tight as a whole.
    """

    def __init__(self, source: str, column: Column, tables: dict[int, GrowingTable]) -> None:
        """Lay out `source`.

        `tables` has, by their first line, the tables whose earlier lines were left out of it.
        """
        self.lines = source.split("\n")
        self.rows: list[Row] = []
        self.starts: list[BlockStart] = []
        self.fence: OpenFence | None = None
        self.tables = tables
        self.absorbed: set[int] = set()
        """The lines that their tables now hold, and that a longer source must leave out."""
        self._bullet_depth = 0
        # With a newline added, even an empty last line counts as a line.
        blocks, undecided = parse(source + "\n")
        self._blocks(blocks, column)
        if undecided is not None:
            self.starts = [start for start in self.starts if start.line < undecided]

    def _blocks(self, blocks: list[Block], column: Column) -> None:
        for index, block in enumerate(blocks):
            top_level = block.token.level == 0
            if index and (top_level or block.token.type in _MATHS or self._needs_gap(block)):
                self.rows.append(Row(column.lead))
            if block.token.type in _LISTS:
                self._list(block, column)
                continue
            if top_level:
                self.starts.append(BlockStart(block.lines.start, len(self.rows)))
            self._block(block, column)

    def _needs_gap(self, block: Block) -> bool:
        follows_blank = not self.lines[block.lines.start - 1].strip(" \t>")
        follows_formula = bool(self.rows) and _FORMULA_INDENT in self.rows[-1].lead
        return follows_blank or follows_formula

    def _may_head_a_table(self, block: Block) -> bool:
        first, second = [*self.lines[block.lines.start : block.lines.start + 2], ""][:2]
        return "|" in first and not second.strip(" \t|:-")

    def _block(self, block: Block, column: Column) -> None:
        token = block.token
        match token.type:
            case "paragraph_open":
                source = block.children[0].token.content
                short = len(source) <= _LONGEST_CACHED
                self.rows += (_cached_paragraph if short else _paragraph)(source, column)
            case "heading_open":
                heading = column._replace(
                    style=f"{_HEADINGS.get(token.tag, 'bold')} {column.style}"
                )
                self.rows += wrap(
                    inline_spans(block.children[0].token.content, heading.style), column
                )
            case "maths":
                self.rows += _paragraph_rows(parse_inline(token.content, column.style), column)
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
            if index and self._needs_gap(item):
                self.rows.append(Row(column.lead))
            # Without the list before it, an item could be parsed as the header of a table.
            if block.token.level == 0 and not (index and self._may_head_a_table(item)):
                self.starts.append(BlockStart(item.lines.start, len(self.rows)))
            self._item(item, column)

    def _item(self, item: Block, column: Column) -> None:
        # Numbers are never corrected, and a plus stays one: they may be years, ranks or signs.
        marker = f"{item.token.info}{item.token.markup} "
        is_bullet = marker in ("- ", "* ")
        shown = f"{_BULLETS[self._bullet_depth % len(_BULLETS)]} " if is_bullet else marker
        style = "muted"
        inner = column.indented(Span(" " * len(shown)))
        if inner is not column and (box := _pop_task_box(item)):
            marker += box
            shown = ("" if is_bullet else shown) + ("☐ " if box == "[ ] " else "☑ ")
            style = "muted" if box == "[ ] " else "success"
            lead = (*column.lead, Span(" " * len(shown)))
            inner = Column(column.width - len(shown), lead, column.style)
        first = len(self.rows)
        if inner is column:  # too narrow to indent
            self.rows += wrap([Span(shown.rstrip(), style)], column)
        self._bullet_depth += is_bullet
        self._container(item, inner)
        self._bullet_depth -= is_bullet
        if inner is not column:
            row, depth = self.rows[first], len(column.lead)
            lead = (*column.lead, Span(shown, style), *row.lead[depth + 1 :])
            indent = " " * sum(len(span.text) for span in column.lead if span.text.isspace())
            self.rows[first] = row._replace(lead=lead, marker=indent + marker + row.marker.lstrip())

    def _code(self, block: Block, column: Column) -> None:
        code = block.token.content.removesuffix("\n")
        self.rows.append(top_edge(column, block.token.info))
        if self._is_open(block):
            self._open_fence(block, code.split("\n"), column)
        elif block.token.content:
            self.rows += closed_code_rows(code, block.language, column)
        self.rows.append(bottom_edge(column))

    def _is_open(self, block: Block) -> bool:
        lines_within = block.token.content.count("\n")
        return (
            block.token.type == "fence"
            and block.lines.stop == len(self.lines)
            and 0 < lines_within == len(block.lines) - 1
        )

    def _open_fence(self, block: Block, lines: list[str], column: Column) -> None:
        opener = ""
        for line in lines[:-1]:
            rows, opener = _cached_code_line(line, block.language, column, opener)
            self.rows += rows
        before = self.lines[block.lines.start].partition(block.token.markup)[0]
        indent = None if before.strip(" ") or self._may_head_a_table(block) else len(before)
        mark = block.token.markup[0]
        self.fence = OpenFence(block.language, column, mark, indent, len(self.rows), opener)
        self.rows += last_line_rows(lines[-1], self.fence)


def last_line_rows(line: str, fence: OpenFence) -> list[Row]:
    """Lay out an open block's last line, unless it may yet become the closing fence.

    To show that would make the block grow and then shrink again.
    """
    if not line.strip(f" \t{fence.mark}"):
        return []
    return open_code_line(line, fence.language, fence.column, fence.opener)[0]


def _pop_task_box(item: Block) -> str:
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
    return _paragraph_rows(inline_spans(source, column.style), column)


def _paragraph_rows(spans: Sequence[Span], column: Column) -> list[Row]:
    """Wrap a paragraph, and set its displayed formulas apart with blank rows."""
    parts: list[list[Row]] = []
    start = 0
    for index, span in enumerate(spans):
        if isinstance(span.action, DisplayedFormula):
            rows = _formula_rows(span.action, span.style, column)
            # Within a sentence, a formula that needs only one row stays where it is.
            if len(rows) > 1 or span.action.alone:
                parts += [_text_rows(spans[start:index], column), rows]
                start = index + 1
    if not parts:
        return wrap(spans, column)
    parts.append(_text_rows(spans[start:], column))
    return [row for part in parts if part for row in (Row(column.lead), *part)][1:]


def _text_rows(spans: Sequence[Span], column: Column) -> list[Row]:
    text = "".join([span.text for span in spans])
    if not text.strip():
        return []
    [trimmed] = split_spans(spans, [(len(text) - len(text.lstrip()), len(text.rstrip()))])
    return wrap(trimmed, column)


def _formula_rows(formula: DisplayedFormula, style: str, column: Column) -> list[Row]:
    from termchat.ui.maths.typesetting import display_maths

    inner = column.indented(_FORMULA_INDENT)
    return wrap([Span("\n".join(display_maths(formula.latex, inner.width)), style)], inner)


# A quote or a list item is laid out anew until it ends, though most of it stays the same.
_cached_code_line = lru_cache(512)(open_code_line)
_cached_paragraph = lru_cache(512)(_paragraph)
