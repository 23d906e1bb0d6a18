"""Where messages are written."""

from collections.abc import Callable

from textual import events
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

from termchat.core.text import printable
from termchat.ui.input.queue import typed_text


class Composer(TextArea):
    """Reports through callbacks: a message would arrive after keys that were typed ahead."""

    def __init__(
        self,
        pressed: Callable[[str], bool],
        pasted: Callable[[str], None],
        typed: Callable[[str], None],
    ) -> None:
        """`pressed` returns whether it has used the key."""
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="Ask anything")
        self.cursor_blink = False  # a blink would redraw twice a second for ever
        self._pressed, self._pasted, self._typed = pressed, pasted, typed

    def put(self, text: str) -> None:
        if (text := printable(text)) != self.text:
            self.load_text(text)
            self.move_cursor(self.document.end)

    def add(self, text: str) -> None:
        """Insert at the cursor, as typing would."""
        self.replace(printable(text), *self.selection, maintain_selection_offset=False)

    def edit(self, edit: Edit) -> EditResult:
        result = super().edit(edit)
        self._typed(self.text)
        return result

    def undo(self) -> None:
        super().undo()
        self._typed(self.text)

    def redo(self) -> None:
        super().redo()
        self._typed(self.text)

    def on_key(self, event: events.Key) -> None:
        text = typed_text(event)
        used = (not text or event.key.startswith("alt+")) and self._pressed(event.key)
        if text and not used:
            self.add(text)
        if text or used:
            event.stop()
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._pasted(event.text)
