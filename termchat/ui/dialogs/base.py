"""What all dialogs have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen

from termchat.ui.text import Styled, styled
from termchat.ui.widgets.clickable import ClickableLabel, hint_spots
from termchat.ui.widgets.field import Field
from termchat.ui.widgets.rows import RowList

Result = TypeVar("Result")
Item = TypeVar("Item")
_KEY_NAMES = {"Esc": "escape", "Bksp": "backspace", "Del": "delete"}


class Dialog(ModalScreen[Result | None]):
    """A titled box with a line of hints. Escape or a click outside gives None."""

    CSS_PATH = Path(__file__).with_name("dialogs.tcss")
    SCOPED_CSS = False
    HINTS: ClassVar[Sequence[tuple[str, str]]] = ()
    ESCAPE = "close"

    def __init__(self, title: str) -> None:
        super().__init__()
        self.box, self._hint_line = Vertical(id="box"), ClickableLabel(id="hints")
        self.retitle(title)

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.content()
            self.show_hints(self.HINTS)
            yield self._hint_line

    def content(self) -> ComposeResult:
        raise NotImplementedError

    def retitle(self, title: str) -> None:
        self.box.border_title = styled(title)

    def show_hints(self, hints: Sequence[tuple[str, str]]) -> None:
        hints = (*hints, ("Esc", self.ESCAPE))
        spots = hint_spots((key, text, self._key_press(key)) for key, text in hints)
        self._hint_line.show_pieces(*spots)

    def finish(self, result: Result | None = None) -> None:
        if self.is_active:  # keys that were typed ahead may ask twice
            self.dismiss(result)

    def pressed(self, key: str) -> bool:
        """Act on a key, and say whether it was used."""
        if key in ("escape", "ctrl+c"):
            self.finish()
        return key in ("escape", "ctrl+c")

    def on_key(self, event: events.Key) -> None:
        if self.pressed(event.key):
            event.stop()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.finish()

    def _key_press(self, label: str) -> Callable[[], object] | None:
        """Return what presses a hint's key when it is clicked. None for a pair of arrows."""
        key = _KEY_NAMES.get(label, label.lower().replace("^", "ctrl+"))
        return partial(self._press, key) if key.isascii() else None

    def _press(self, key: str) -> None:
        self.app.post_message(events.Key(key, None))


class Picker(Dialog[Result], Generic[Item, Result]):
    """A dialog with a field that filters a list."""

    AUTO_FOCUS = "Field"

    def __init__(self, title: str, placeholder: str, typed: str = "") -> None:
        super().__init__(title)
        self.field = Field(typed, placeholder, self.pressed)
        self.rows: RowList[Item] = RowList(self.describe, "Nothing matches.")
        self._filtered_by: str | None = None

    @property
    def filling(self) -> bool:
        """Whether the first rows are still to come. Enter and the arrows wait for them."""
        working = any(worker.node is self and not worker.is_finished for worker in self.workers)
        return working and not self.rows.items

    def content(self) -> ComposeResult:
        yield self.field
        yield self.rows

    def describe(self, item: Item, width: int) -> Sequence[Styled]:
        raise NotImplementedError

    def filter(self, typed: str) -> None:
        raise NotImplementedError

    def choose(self, item: Item) -> None:
        raise NotImplementedError

    def pressed(self, key: str) -> bool:
        self.update_filter()
        if key == "enter" and (item := self.rows.current) is not None:
            self.choose(item)
        return key == "enter" or self.rows.press(key) or super().pressed(key)

    def update_filter(self) -> None:
        """Filter by what is in the field now, since a key can arrive before its `Changed`."""
        if self.field.value != self._filtered_by:
            self._filtered_by = self.field.value
            self.filter(self.field.value)

    def on_mount(self) -> None:
        self.call_next(self.update_filter)

    def on_input_changed(self) -> None:
        self.update_filter()

    def on_row_list_chosen(self) -> None:
        self.pressed("enter")
