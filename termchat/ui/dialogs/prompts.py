"""Small dialogs that ask one thing."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from textual.app import ComposeResult

from termchat.ui.composer.widget import Composer
from termchat.ui.dialogs.base import Dialog, Picker
from termchat.ui.fuzzy import by_words, fuzzy
from termchat.ui.text import Styled, fitted
from termchat.ui.widgets.field import Field
from termchat.ui.widgets.label import Label


class LineDialog(Dialog[str]):
    """Asks for one line of text."""

    DEFAULT_CLASSES = "small"
    HINTS = (("Enter", "done"),)

    def __init__(self, title: str, value: str = "", note: str = "") -> None:
        super().__init__(title)
        self._field, self._note = Field(value, pressed=self.pressed), note

    def content(self) -> ComposeResult:
        if self._note:
            yield Label(self._note, classes="intro")
        yield self._field

    def pressed(self, key: str) -> bool:
        if key == "enter":
            self.finish(self._field.value)
        return key == "enter" or super().pressed(key)


class TextDialog(Dialog[str]):
    """Asks for several lines of text."""

    DEFAULT_CLASSES = "small"
    HINTS = (("Enter", "done"), ("Ctrl+J", "new line"))

    def __init__(self, title: str, text: str, note: str) -> None:
        super().__init__(title)
        self._text, self._note = text, note
        self._area = Composer(self.pressed, lambda text: self._area.add(text), lambda _: None)
        self._area.placeholder = ""

    def content(self) -> ComposeResult:
        yield Label((self._note, "$muted"), classes="intro")
        yield self._area

    def on_mount(self) -> None:
        self._area.put(self._text)

    def pressed(self, key: str) -> bool:
        if key == "enter":
            self.finish(self._area.text)
        elif key in ("ctrl+j", "shift+enter", "alt+enter"):
            self._area.add("\n")
        else:
            return super().pressed(key)
        return True


class ConfirmDialog(Dialog[bool]):
    DEFAULT_CLASSES = "small"

    def __init__(self, title: str, question: str, verb: str) -> None:
        super().__init__(title)
        self._question, self._verb = question, verb

    def content(self) -> ComposeResult:
        yield Label(self._question, classes="intro")

    def on_mount(self) -> None:
        self.show_hints([("Enter", self._verb)])

    def pressed(self, key: str) -> bool:
        if key in ("enter", "y"):
            self.finish(True)
        return key in ("enter", "y") or super().pressed("escape" if key == "n" else key)


class Menu(Picker[int, int]):
    """Asks for one of some labelled entries, and gives its index."""

    DEFAULT_CLASSES = "menu"
    HINTS = (("↑↓", "move"), ("Enter", "choose"))

    def __init__(
        self,
        title: str,
        entries: Sequence[tuple[str, str]],
        start: int = 0,
        preview: Callable[[int], None] | None = None,
        keywords: Sequence[str] = (),
    ) -> None:
        """Each entry is a label, and a remark to show at the right. Its `keywords` find it too."""
        super().__init__(title, "Type to filter")
        self._entries, self._start, self._preview = entries, start, preview
        self._search = by_words if keywords else fuzzy
        self._texts = [
            " ".join((*entry, words))
            for entry, words in zip_longest(entries, keywords, fillvalue="")
        ]

    def describe(self, item: int, width: int) -> Sequence[Styled]:
        label, remark = self._entries[item]
        return [fitted(label, width - len(remark)), (remark, "$muted")]

    def filter(self, typed: str) -> None:
        found = self._search(typed, range(len(self._texts)), self._texts.__getitem__)
        self.rows.show(found, 0 if typed else self._start)

    def choose(self, item: int) -> None:
        self.finish(item)

    def on_row_list_moved(self) -> None:
        if self._preview and self.rows.current is not None and self.is_active:
            self._preview(self.rows.current)
