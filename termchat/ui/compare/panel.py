"""Replies side by side, or stacked where the terminal is narrow."""

import math
from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.containers import Grid, Vertical
from textual.geometry import clamp
from textual.strip import Strip
from textual.widget import Widget

from termchat.core.text import one_line
from termchat.runtime.session.comparison import MOST_REPLIES, ComparedReply
from termchat.ui.markdown.rows import Row
from termchat.ui.text import fitted, styled
from termchat.ui.themes.palette import Palette
from termchat.ui.transcript.labels import speaker, speed
from termchat.ui.transcript.message_view import MessageView, ViewOptions
from termchat.ui.transcript.painter import LEFT_MARGIN, RIGHT_MARGIN, Line, Painter
from termchat.ui.updates import ComparisonChanged
from termchat.ui.widgets.label import Label

Choose = Callable[[int, bool], object]
"""Takes a reply's index, and whether the user picks it rather than only points at it."""
_NARROWEST = 38
_MOST_STACKED = 3
_WHEEL_ROWS = 3
_LONGEST_QUESTION = 400
_FAR = 10**9


class ReplyColumn(Widget):
    """One reply under its number, model and speed. It keeps to the end until it is scrolled."""

    ALLOW_SELECT = False

    def __init__(self, index: int, palette: Callable[[], Palette], choose: Choose) -> None:
        super().__init__()
        self.index, self._palette, self._choose = index, palette, choose
        self._view = MessageView(lambda _: None, lambda *_: None)
        self._reply: ComparedReply | None = None
        self._rows: list[Row] = []
        self._top: int | None = None
        self._painter: Painter | None = None

    def show(self, reply: ComparedReply, *, chosen: bool) -> None:
        if reply != self._reply or chosen != self.has_class("chosen"):
            self._reply = reply
            self.set_class(chosen, "chosen")
            self._lay_out()

    def rewind(self) -> None:
        self._top = self._painter = None

    def scroll_rows(self, rows: int) -> None:
        top = clamp(self._first_row + rows, 0, self._last_top)
        self._top = None if top == self._last_top and rows > 0 else top
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._painter is None:
            self._painter = Painter(self._palette(), self.size.width, no_colour=self.app.no_color)
        number, height = self._first_row + y, self.size.height
        shown = number < len(self._rows)
        thumb = bool(self._last_top) and y == self._first_row * (height - 1) // self._last_top
        row = self._rows[number] if shown else Row()
        return self._painter.paint(Line(row, shown and self.has_class("chosen"), thumb=thumb))

    def on_resize(self) -> None:
        self._painter = None
        self._lay_out()

    def on_click(self) -> None:
        self._choose(self.index, self.has_class("chosen"))

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(_WHEEL_ROWS)

    @property
    def _last_top(self) -> int:
        return max(len(self._rows) - self.size.height, 0)

    @property
    def _first_row(self) -> int:
        return self._last_top if self._top is None else min(self._top, self._last_top)

    def _lay_out(self) -> None:
        width = self.size.width - LEFT_MARGIN - RIGHT_MARGIN
        if (reply := self._reply) is None or width < 1:
            return
        self._view.update(reply.message, ViewOptions(width, streaming=reply.streaming))
        self._rows = self._view.rows[1:-1]  # the title says what the header would
        rate = f" · {speed(reply.tokens_per_s)}" if reply.tokens_per_s else ""
        name = fitted(speaker(reply.message), width - len(rate) - 6).rstrip()
        self.border_title = styled((f" {self.index + 1} ", "reverse"), f" {name}", (rate, "$muted"))
        self.refresh()


class ComparisonPanel(Vertical, can_focus=True):
    """Takes the transcript's place while replies are compared."""

    def __init__(self, palette: Callable[[], Palette], choose: Choose) -> None:
        super().__init__()
        self._choose = choose
        self._question = Label(id="question")
        self._columns = [ReplyColumn(index, palette, choose) for index in range(MOST_REPLIES)]
        self._grid = Grid(*self._columns)
        self._count = self._chosen = 0

    def compose(self) -> ComposeResult:
        yield self._question
        yield self._grid

    def show(self, update: ComparisonChanged) -> None:
        self._question.show_text(
            ("You  ", "bold $primary"), one_line(update.question, _LONGEST_QUESTION)
        )
        self._chosen = update.chosen
        if self._count != len(update.replies):
            self._count = len(update.replies)
            for column in self._columns:
                column.display = column.index < self._count
                column.rewind()
            self.on_resize()
        for column, reply in zip(self._columns, update.replies, strict=False):
            column.show(reply, chosen=column.index == update.chosen)

    def on_resize(self) -> None:
        count = max(self._count, 1)
        across = clamp(self.size.width // _NARROWEST, 1, count)
        rows = count if across < count <= _MOST_STACKED else math.ceil(count / across)
        self._grid.styles.grid_size_rows = rows
        self._grid.styles.grid_size_columns = math.ceil(count / rows)

    def on_key(self, event: events.Key) -> None:
        page = max(self._columns[0].size.height - 1, 1)
        rows = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, "home": -_FAR, "end": _FAR}
        steps = {"left": -1, "right": 1, "enter": 0}
        if event.key in rows:
            for column in self._columns:
                column.scroll_rows(rows[event.key])
        elif event.key in steps:
            self._choose(self._chosen + steps[event.key], event.key == "enter")
        elif event.key in map(str, range(1, self._count + 1)):
            self._choose(int(event.key) - 1, True)
        else:
            return
        event.stop()
