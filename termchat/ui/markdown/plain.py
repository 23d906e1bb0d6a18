"""Renders a text as it was typed, without parsing it as Markdown."""

from termchat.core.text import printable
from termchat.ui.markdown.rows import TAB_SIZE, Column, Row, Span, wrap

# Past either of these, the rest of a text is not shown.
MAX_CHARACTERS = 1_000_000
MAX_LINES = 50_000

_NOTICE = Span("The rest is too long to show. Copy the message to get all of it.", "warning")


class PlainRenderer:
    """Wraps a growing text into rows, without wrapping its finished lines again."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._finished = ""
        self._rows: list[Row] = []

    def render(self, text: str) -> list[Row]:
        source = printable(text[:MAX_CHARACTERS])
        too_tall = source.count("\n") >= MAX_LINES
        if too_tall:
            source = "\n".join(source.split("\n", MAX_LINES)[:MAX_LINES])
        if not source.startswith(self._finished):
            self._finished, self._rows = "", []
        lines, newline, last_line = source[len(self._finished) :].rpartition("\n")
        if newline:
            self._finished += lines + newline
            self._rows += self._wrap(lines)
        rows = self._rows + self._wrap(last_line)
        if too_tall or len(text) > MAX_CHARACTERS:
            rows += [self._column.decoration(*row.spans) for row in wrap([_NOTICE], self._column)]
        return rows

    def _wrap(self, text: str) -> list[Row]:
        return wrap([Span(text.expandtabs(TAB_SIZE), self._column.style)], self._column)
