"""Shows text of any length, by wrapping only the lines that are in view."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from termchat.ui.attachments.state.document_lines import DocumentLines
from termchat.ui.text import styled

_WHEEL_ROWS = 3
_Place = tuple[int, int]
"""A line, and one of the rows that it is wrapped into."""


class Pager(Widget):
    """A view of long text that never has the focus. Its owner passes keys on."""

    DEFAULT_CSS = "Pager { height: 1fr; }"
    ALLOW_SELECT = False

    @dataclass
    class Scrolled(Message):
        share: float
        """The share of the lines that lie in view or above it."""

    def __init__(self, style_of: Callable[[str], str] = lambda _: "") -> None:
        """`style_of` gives the style of a line that is no heading."""
        super().__init__()
        self._style_of = style_of
        self._text, self._headings = DocumentLines(), set[int]()
        self._top: _Place = (0, 0)
        self._rows: list[Content] = []

    def show(self, text: DocumentLines) -> None:
        self._text, self._headings = text, set(text.headings)
        self._go((0, 0))

    def press(self, key: str) -> bool:
        page, line, headings = max(self.size.height - 1, 1), self._top[0], self._text.headings
        if rows := {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "space": page}.get(key):
            self._scroll(rows)
        elif key in ("home", "end"):
            self._go((0, 0) if key == "home" else self._last_top)
        elif key == "left":
            self._go((max(headings[: bisect_left(headings, line + bool(self._top[1]))] or [0]), 0))
        elif key == "right":
            later = headings[bisect_right(headings, line) :]
            self._go((later[0], 0) if later else self._top)
        else:
            return False
        return True

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else Content()
        width, style = self.size.width, self.visual_style
        return Visual.to_strips(self, row.truncate(width, pad=True), width, 1, style, pad=True)[0]

    def on_resize(self) -> None:
        self._go((self._top[0], 0))

    def on_mouse_scroll_down(self) -> None:
        self._scroll(_WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-_WHEEL_ROWS)

    @property
    def _last_top(self) -> _Place:
        return self._moved((len(self._text.lines), 0), -self.size.height)

    def _scroll(self, rows: int) -> None:
        self._go(min(self._moved(self._top, rows), max(self._last_top, self._top)))

    def _go(self, top: _Place) -> None:
        self._top, (line, skipped), rows = top, top, list[Content]()
        while len(rows) < skipped + self.size.height and line < len(self._text.lines):
            rows += self._wrapped(line)
            line += 1
        self._rows = rows[skipped:]
        self.refresh()
        self.post_message(self.Scrolled(line / max(len(self._text.lines), 1)))

    def _moved(self, place: _Place, by: int) -> _Place:
        line, row = place[0], place[1] + by
        while row < 0 < line:
            line -= 1
            row += len(self._wrapped(line))
        while line < len(self._text.lines) and row >= (count := len(self._wrapped(line))):
            line, row = line + 1, row - count
        return line, max(row, 0)

    def _wrapped(self, line: int) -> list[Content]:
        plain = self._text.lines[line]
        text = styled((plain, "$primary" if line in self._headings else self._style_of(plain)))
        width = max(self.size.width, 2)
        return [text] if text.cell_length <= width else text.wrap(width)
