"""A list that draws only its visible rows, so its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.geometry import clamp
from textual.message import Message
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from termchat.ui.text import Styled, styled

T = TypeVar("T")


class RowList(Widget, Generic[T]):
    """A list that never has the focus. Its owner passes keys on, so typing goes on filtering."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {"rows--current"}  # noqa: RUF012

    class Moved(Message):
        pass

    class Chosen(Message):
        pass

    def __init__(self, describe: Callable[[T, int], Sequence[Styled]], empty: str = "") -> None:
        """`describe` gives an item's row at a width."""
        super().__init__()
        self._describe, self.empty = describe, empty
        self.items: Sequence[T] = ()
        self.index = 0
        self._top = 0

    @property
    def current(self) -> T | None:
        return self.items[self.index] if self.items else None

    def show(self, items: Sequence[T], index: int = 0) -> None:
        self.items = items
        self.move_to(index)

    def move_to(self, index: int) -> None:
        self.index = clamp(index, 0, max(len(self.items) - 1, 0))
        self.refresh()
        self.post_message(self.Moved())

    def press(self, key: str) -> bool:
        page = max(self.size.height - 1, 1)
        step = {"up": -1, "down": 1, "pageup": -page, "pagedown": page}.get(key)
        if step:
            self.move_to(self.index + step)
        return step is not None

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        self._top = clamp(self._top, self.index - height + 1, self.index)
        self._top = max(0, min(self._top, len(self.items) - height))
        index, style = self._top + y, self.visual_style
        parts: Sequence[Styled] = [(f"  {self.empty}", "$muted")] if index == 0 else []
        if index < len(self.items):
            current = index == self.index
            style = self.get_visual_style("rows--current") if current else style
            parts = [
                ("❯ " if current else "  ", "$primary"),
                *self._describe(self.items[index], width - 3),
            ]
        line = styled(*parts).truncate(max(width - 1, 0), pad=True) + styled(self._thumb(y))
        return Visual.to_strips(self, line, width, 1, style, pad=True)[0]

    def on_click(self, event: events.Click) -> None:
        index = self._top + event.y
        if index == self.index < len(self.items):
            self.post_message(self.Chosen())
        elif index < len(self.items):
            self.move_to(index)

    def on_mouse_scroll_down(self) -> None:
        self.move_to(self.index + 1)

    def on_mouse_scroll_up(self) -> None:
        self.move_to(self.index - 1)

    def _thumb(self, y: int) -> Styled:
        height, count = self.size.height, len(self.items)
        if count <= height:
            return " "
        length = max(1, height * height // count)
        start = round((height - length) * self._top / (count - height))
        return ("▐", "$muted") if start <= y < start + length else " "
