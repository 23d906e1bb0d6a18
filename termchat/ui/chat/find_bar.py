"""Finds text within the open conversation."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Horizontal

from termchat.ui.transcript.widget import Transcript
from termchat.ui.widgets.field import Field
from termchat.ui.widgets.label import Label

_STEPS = {"enter": -1, "up": -1, "down": 1}


class FindBar(Horizontal):
    def __init__(self, transcript: Transcript, find: Callable[[str], list[int]]) -> None:
        super().__init__()
        self._transcript, self._find = transcript, find
        self._field = Field(placeholder="Find in this conversation", pressed=self._pressed)
        self._count = Label(id="found")
        self._found: list[int] = []
        self._index = 0

    def compose(self) -> ComposeResult:
        yield Label(("Find ", "$primary"), classes="lead")
        yield self._field
        yield self._count

    def open(self, text: str) -> None:
        self.display = True
        with self._field.prevent(Field.Changed):
            self._field.put(text)
        self.screen.set_focus(self._field)
        self._search()

    def close(self) -> None:
        self.display = False
        self._transcript.highlight("")

    def on_input_changed(self) -> None:
        self._search()

    def _search(self) -> None:
        self._found = self._find(self._field.value)
        self._transcript.highlight(self._field.value)
        self._go_to(-1)

    def _pressed(self, key: str) -> bool:
        if key in _STEPS:
            self._go_to(self._index + _STEPS[key])
        return key in _STEPS

    def _go_to(self, index: int) -> None:
        if self._found:
            self._index = index % len(self._found)
            self._transcript.reveal(self._found[self._index])
            self._count.show_text(
                (f"message {self._index + 1} of {len(self._found)}  ↑↓", "$muted")
            )
        else:
            self._count.show_text(("no match" if self._field.value else "", "$warning"))
