"""Renders a growing Markdown text, laying out only the part that can still change."""

import re

from termchat.core.text import printable
from termchat.ui.markdown.code import bottom_edge, open_code_line
from termchat.ui.markdown.layout import BlockStart, Layout, OpenFence, last_line_rows
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.rows import Column, Row
from termchat.ui.markdown.table import GrowingTable

# Past any of these, Markdown is shown as typed.
MAX_MARKDOWN_CHARACTERS = 200_000
MAX_MARKDOWN_LINES = 5_000
MAX_MARKDOWN_CELLS = 30_000

_TABLE_RULE = re.compile(r"\|[ \t]*:?-[-|: \t]*")


class Renderer:
    """Turns streamed Markdown into rows, which are the same however the text was split."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._plain = PlainRenderer(column)
        self._reset()

    def _reset(self) -> None:
        self._text = ""
        self._rows: list[Row] = []
        self._tail = ""
        """The source of the rows from `_settled` on, less the lines that `_tables` hold."""
        self._settled = 0
        """The number of rows that no further text can change."""
        self._tables: dict[int, GrowingTable] = {}
        self._fence: OpenFence | None = None
        self._line_count = self._most_columns = 0

    def render(self, text: str) -> list[Row]:
        """Return the rows for `text`. This is quick if it extends the text of the last call."""
        if len(text) > MAX_MARKDOWN_CHARACTERS:
            return self._plain.render(text)
        if not text.startswith(self._text):
            self._reset()
        added = text[len(self._text) :]
        added = printable(added.removeprefix("\n") if self._text.endswith("\r") else added)
        last_lines = self._tail[self._tail.rfind("\n") + 1 :] + added
        self._text, self._tail = text, self._tail + added
        if self._exceeds_limits(last_lines):
            return self._plain.render(text)
        if added and not self._extend_fence(last_lines.split("\n")):
            self._lay_out_tail()
        return self._rows

    def _exceeds_limits(self, last_lines: str) -> bool:
        """Count the new lines, and tell whether the text is now too large to lay out."""
        self._line_count += last_lines.count("\n")
        # Each line of a table is padded to full width, so a little text can make many cells.
        columns = (rule.count("|") for rule in _TABLE_RULE.findall(last_lines))
        self._most_columns = max(self._most_columns, *columns, 0)
        cells = self._line_count * self._most_columns
        return self._line_count > MAX_MARKDOWN_LINES or cells > MAX_MARKDOWN_CELLS

    def _lay_out_tail(self) -> None:
        tail = Layout(self._tail, self._column, self._tables)
        self._rows = self._rows[: self._settled] + tail.rows
        self._fence = tail.fence
        if self._fence:
            self._fence.row += self._settled
        starts = reversed(tail.starts[1:])
        start = next((s for s in starts if _is_certain_start(s.line, tail.lines)), BlockStart(0, 0))
        self._settled += start.row
        kept = [line for line in range(start.line, len(tail.lines)) if line not in tail.absorbed]
        self._tail = "\n".join([tail.lines[line] for line in kept])
        self._tables = {
            index: tail.tables[line] for index, line in enumerate(kept) if line in tail.tables
        }

    def _extend_fence(self, lines: list[str]) -> bool:
        """Add lines to an open code block without parsing, if none of them can end it."""
        fence = self._fence
        if fence is None or fence.indent is None:
            return False
        margin = " " * fence.indent
        for line in lines:
            closing = line.lstrip(" \t").startswith(fence.mark * 3)
            if closing or not margin.startswith(line[: fence.indent]):
                return False
        self._rows = self._rows[: fence.row]
        for line in lines[:-1]:
            code = line[fence.indent :]
            rows, fence.opener = open_code_line(code, fence.language, fence.column, fence.opener)
            self._rows += rows
        fence.row = len(self._rows)
        self._rows += [*last_line_rows(lines[-1][fence.indent :], fence), bottom_edge(fence.column)]
        return True


def _is_certain_start(line: int, lines: list[str]) -> bool:
    """Tell whether a block starts on this line whatever is appended, so that all above is final."""
    # The next line can make a table's header of this one, and then take that back.
    if line + 2 < len(lines):
        return True
    may_join_a_list = lines[line][0] in " \t-+*0123456789"
    return not lines[line - 1].strip(" \t") and not may_join_a_list
