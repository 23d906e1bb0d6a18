"""A one-line text field."""

from collections.abc import Callable

from textual import events
from textual.widgets import Input

from termchat.core.text import printable
from termchat.ui.input.queue import typed_text


class Field(Input):
    def __init__(
        self, value: str = "", placeholder: str = "", pressed: Callable[[str], bool] | None = None
    ) -> None:
        """`pressed` sees each key that types nothing, and returns whether it has used it."""
        super().__init__(printable(value), placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False
        self._pressed = pressed

    def put(self, text: str) -> None:
        self.value = printable(text)
        self.cursor_position = len(self.value)

    def on_key(self, event: events.Key) -> None:
        if text := typed_text(event):
            self.replace(text, *self.selection)
        elif not (self._pressed and self._pressed(event.key)):
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.replace(" ".join(printable(event.text).splitlines()), *self.selection)
