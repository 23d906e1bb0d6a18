"""Renders a growing Markdown text, laying out only the part that can still change."""

import re

from termchat.core.text import printable
from termchat.ui.markdown.code import bottom_edge, open_line
from termchat.ui.markdown.layout import Layout, OpenFence, Start, last_line_rows
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.rows import Column, Row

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
        self._source = ""
        self._rows: list[Row] = []
        self._offset = 0
        self._start = Start(0, 0)
        self._fence: OpenFence | None = None

    def render(self, text: str) -> list[Row]:
        """The rows for `text`, which is quick if it extends the text of the last call."""
        if len(text) > MAX_MARKDOWN_CHARACTERS or _too_heavy(source := printable(text)):
            return self._plain.render(text)
        if not source.startswith(self._source):
            self._reset()
        if source != self._source and not self._extend_fence(source):
            self._lay_out_tail(source)
        self._source = source
        return self._rows

    def _lay_out_tail(self, source: str) -> None:
        settled = self._start.row
        tail = Layout(source[self._offset :], self._column, self._start.number)
        self._rows = self._rows[:settled] + tail.rows
        self._fence = tail.fence
        if self._fence:
            self._fence.row += settled
        for start in reversed(tail.starts[1:]):
            if _settles_what_is_above(start.line, tail.lines):
                self._offset += sum(len(line) + 1 for line in tail.lines[: start.line])
                self._start = start._replace(row=settled + start.row)
                break

    def _extend_fence(self, source: str) -> bool:
        """Add lines to an open code block without parsing, if none of them can end it."""
        fence = self._fence
        if fence is None or fence.indent is None:
            return False
        lines = source[self._source.rfind("\n") + 1 :].split("\n")
        margin = " " * fence.indent
        for line in lines:
            closing = line.lstrip(" \t").startswith(fence.mark * 3)
            if closing or not margin.startswith(line[: fence.indent]):
                return False
        self._rows = self._rows[: fence.row]
        for line in lines[:-1]:
            code = line[fence.indent :]
            rows, fence.inside = open_line(code, fence.language, fence.column, fence.inside)
            self._rows += rows
        fence.row = len(self._rows)
        self._rows += [*last_line_rows(lines[-1][fence.indent :], fence), bottom_edge(fence.column)]
        return True


def _settles_what_is_above(line: int, lines: list[str]) -> bool:
    """Whether a block starts on this line, whatever is appended."""
    # The next line can make a table's header of this one, and then take that back.
    if line + 2 < len(lines):
        return True
    may_join_a_list = lines[line][0] in " \t-+*0123456789"
    return not lines[line - 1].strip(" \t") and not may_join_a_list


def _too_heavy(source: str) -> bool:
    lines = source.count("\n")
    # The parser pads each line of a table to full width, so a little text can make many cells.
    columns = max((rule.count("|") for rule in _TABLE_RULE.findall(source)), default=0)
    return lines > MAX_MARKDOWN_LINES or lines * columns > MAX_MARKDOWN_CELLS
