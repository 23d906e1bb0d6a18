"""Where messages are written."""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Location, Selection

from termchat.core.text import printable
from termchat.ui.composer.state.pastes import Pastes
from termchat.ui.input.queue import typed_text


class Composer(TextArea):
    """A text area that reports by callbacks, as a message would come after keys typed ahead.

    Its `text` has a chip for each long paste, which the cursor and edits treat as one character.
    """

    COMPONENT_CLASSES = {"composer--chip"}  # noqa: RUF012

    def __init__(
        self,
        pressed: Callable[[str], bool],
        pasted: Callable[[str], None],
        typed: Callable[[str], None],
    ) -> None:
        """`pressed` returns whether it has used the key."""
        self.pastes = Pastes()
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="Ask anything")
        self.cursor_blink = False  # a blink would redraw twice a second for ever
        self._pressed, self._pasted, self._typed = pressed, pasted, typed

    @property
    def whole_text(self) -> str:
        return self.pastes.unfolded(self.text)

    def put(self, text: str) -> None:
        if (text := printable(text)) != self.whole_text:
            self.load_text(self.pastes.folded(text))
            self.move_cursor(self.document.end)

    def add(self, text: str) -> None:
        """Insert at the cursor, as typing would."""
        self.replace(printable(text), *self.selection, maintain_selection_offset=False)

    @property
    def before_cursor(self) -> str:
        """The cursor's line, as far as the cursor."""
        row, column = self.cursor_location
        return self.document[row][:column]

    def replace_before_cursor(self, old: str, new: str) -> None:
        row, column = end = self.cursor_location
        self.replace(printable(new), (row, column - len(old)), end, maintain_selection_offset=False)

    def add_pasted(self, text: str) -> None:
        self.add(self.pastes.shown(printable(text)))

    def unfold(self) -> bool:
        """Turn every chip into its text. False if there is none."""
        if folded := bool(self.pastes.chips(self.text)):
            self._unfold((0, 0), self.document.end)
        return folded

    def edit(self, edit: Edit) -> EditResult:
        top, bottom = self._chip_around(edit.top)[0], self._chip_around(edit.bottom)[1]
        if (top, bottom) != (edit.top, edit.bottom):
            edit = Edit(edit.text, top, bottom, edit.maintain_selection_offset)
        result = super().edit(edit)
        self._typed(self.whole_text)
        return result

    def undo(self) -> None:
        super().undo()
        self._typed(self.whole_text)

    def redo(self) -> None:
        super().redo()
        self._typed(self.whole_text)

    def validate_selection(self, selection: Selection) -> Selection:
        """The cursor steps over a chip, in the direction in which it was going."""

        def outside(location: Location) -> Location:
            start, end = self._chip_around(location)
            return start if start == end or self.selection.end >= end else end

        return Selection(*map(outside, selection))

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self.pastes.chips(plain := line.plain):
            line.plain = plain = plain[:start] + plain[start:end].replace("\xa0", " ") + plain[end:]
            line.stylize(self.get_component_rich_style("composer--chip"), start, end)
        return line

    def on_click(self, event: events.Click) -> None:
        start, end = self._chip_around(self.get_target_document_location(event))
        if start != end:
            self._unfold(start, end)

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

    def _chip_around(self, location: Location) -> tuple[Location, Location]:
        """Return the ends of the chip that a place is inside, or else that place twice."""
        row, column = location
        line = self.document[row] if 0 <= row < self.document.line_count else ""
        inside = (((row, a), (row, z)) for a, z in self.pastes.chips(line) if a < column < z)
        return next(inside, (location, location))

    def _unfold(self, start: Location, end: Location) -> None:
        text = self.pastes.unfolded(self.get_text_range(start, end))
        self.replace(text, start, end, maintain_selection_offset=False)
