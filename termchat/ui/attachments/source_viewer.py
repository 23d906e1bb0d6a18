"""A reply's sources, one at a time, each in its surroundings."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.geometry import clamp

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.core.passages import numbered_sources
from termchat.runtime.tasks import in_thread
from termchat.ui.attachments.state.sources import Surroundings, as_table, surroundings
from termchat.ui.dialogs.base import Dialog
from termchat.ui.jobs import job
from termchat.ui.widgets.label import Label

_ROWS_ABOVE = (2, 8)
_WIDEST_DIALOG, _AROUND_THE_TEXT = 110, 8


class SourceViewer(Dialog[None]):
    HINTS = (("←→", "other sources"), ("↑↓", "scroll"))

    def __init__(self, reply: Message, index: int, documents: Sequence[DocumentPart]) -> None:
        super().__init__("")
        self._sources = numbered_sources(reply.readings)
        self._index, self._documents = index, documents
        self._before, self._after = Label(classes="around"), Label(classes="around")
        self._passage = Label(id="passage")
        self._text = VerticalScroll(self._before, self._passage, self._after, id="source")

    def content(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._show(self._index)

    def pressed(self, key: str) -> bool:
        if step := {"left": -1, "right": 1}.get(key):
            self._show((self._index + step) % len(self._sources))
        return bool(step) or super().pressed(key)

    def _show(self, index: int) -> None:
        """Show a passage at once, and the text around it when that has loaded."""
        self._index, (passage, reading) = index, self._sources[index]
        self.retitle(f"[{index + 1}] {passage.label}")
        self.box.border_subtitle = f"{index + 1} of {len(self._sources)}"
        width = min(self.app.size.width, _WIDEST_DIALOG) - _AROUND_THE_TEXT
        self._passage.show_text(as_table(passage.text, width) if reading.query else passage.text)
        self._surround(Surroundings())
        self._load(index)

    @job
    async def _load(self, index: int) -> None:
        try:
            found = await in_thread(surroundings, *self._sources[index], self._documents)
        except TermchatError as error:
            found = Surroundings(remark=error.message)
        self._surround(found)
        self.call_after_refresh(self._scroll_to_passage)

    def _surround(self, found: Surroundings) -> None:
        before = found.remark + "\n" if found.remark else found.before.removesuffix("\n")
        self._before.show_text((before, "italic" if found.remark else ""))
        self._after.show_text(found.after.removeprefix("\n").lstrip(" "))
        self._before.display, self._after.display = bool(before), bool(found.after.strip())

    def _scroll_to_passage(self) -> None:
        place, height = self._passage.virtual_region, self._text.size.height
        above = clamp((height - place.height) // 2, *_ROWS_ABOVE)
        self._text.scroll_to(y=place.y - above, animate=False)
