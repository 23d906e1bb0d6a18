"""The list of saved conversations, which searches them as one types."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

from textual import work
from textual.app import ComposeResult

from termchat.core.text import counted
from termchat.store.search import Hit
from termchat.ui.dialogs.base import Picker
from termchat.ui.dialogs.prompts import LineDialog
from termchat.ui.failures import reporting
from termchat.ui.state.app import AppState
from termchat.ui.state.saved_chats import SavedChats
from termchat.ui.text import Styled, fitted
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.label import Label

_SETTLE_S = 0.03  # for the next key of a burst
_WHEN_WIDTH = 12
EXPORT_NOTE = "A name that ends in .json gives JSON; any other gives Markdown."


class ChatList(Picker[Hit, tuple[Hit, str]]):
    """Gives the chosen conversation, with the text that was searched for."""

    HINTS = (
        ("Enter", "open"),
        ("F2", "rename"),
        ("^E", "export"),
        ("^D", "delete"),
        ("^Z", "undo"),
    )

    def __init__(self, state: AppState, saved: SavedChats, typed: str = "") -> None:
        super().__init__("Conversations", "Type to search all conversations", typed)
        self._state, self._saved = state, saved
        self._details = Label(id="preview")

    def content(self) -> ComposeResult:
        yield from super().content()
        yield self._details

    def describe(self, item: Hit, width: int) -> Sequence[Styled]:
        summary, room = item.summary, width - _WHEN_WIDTH
        style = (
            "$error"
            if summary.problem
            else "bold"
            if summary.path == self._state.chat.saver.path
            else ""
        )
        when = (_when(summary.updated).rjust(_WHEN_WIDTH), "$muted")
        split = room * 2 // 5 if item.snippet else room * 3 // 5
        rest = item.snippet or ("cannot be opened" if summary.problem else summary.preview)
        return [
            (fitted(summary.title, split - 2) + "  ", style),
            (fitted(rest, room - split), "$muted"),
            when,
        ]

    def filter(self, typed: str, index: int = 0) -> None:
        self.rows.empty = "Searching…"
        self.rows.show([])
        empty = "Nothing matches." if typed.strip() else "No conversation has been saved yet."
        self._fill(self._saved.hits(typed), index, empty)

    def choose(self, item: Hit) -> None:
        self.finish((item, self.field.value.strip()))

    def pressed(self, key: str) -> bool:
        self.catch_up()
        hit = self.rows.current
        if key == "f2" and hit:
            question = LineDialog("Rename", hit.summary.title)
            self.app.push_screen(question, lambda text: self._rename(hit, text) if text else None)
        elif key == "ctrl+e" and hit:
            question = LineDialog("Export to", f"{hit.summary.id}.md", EXPORT_NOTE)
            self.app.push_screen(question, lambda text: self._export(hit, text) if text else None)
        elif hit and (key == "ctrl+d" or (key == "delete" and not self.field.value)):
            self._trash(hit)
        elif key == "ctrl+z":
            self._restore()
        else:
            return super().pressed(key)
        return True

    def on_row_list_moved(self) -> None:
        if (hit := self.rows.current) is None:
            self._details.say()
        elif hit.summary.problem:
            self._details.say((hit.summary.problem, "$error"))
        else:
            summary = hit.summary
            facts = filter(None, [counted(summary.messages, "message"), short_model(summary.model)])
            self._details.say((" · ".join(facts) + "\n", "$muted"), hit.snippet or summary.preview)

    def _rename(self, hit: Hit, title: str) -> None:
        with reporting(self):
            self._saved.rename(hit.summary.path, title)
        self.filter(self.field.value, self.rows.index)

    def _export(self, hit: Hit, typed: str) -> None:
        with reporting(self):
            self.notify(f"Exported to {self._saved.export(hit.summary.path, typed)}.")

    def _trash(self, hit: Hit) -> None:
        with reporting(self):
            self._saved.trash(hit.summary.path)
            self.notify(f"Moved to the trash: {hit.summary.title}. Ctrl+Z brings it back.")
        self.filter(self.field.value, self.rows.index)

    def _restore(self) -> None:
        with reporting(self):
            if self._saved.restore() is None:
                self.notify("There is no deletion to undo.")
        self.filter(self.field.value, self.rows.index)

    @work(exclusive=True)
    async def _fill(self, source: Iterator[Hit], index: int, empty: str) -> None:
        """In growing batches, so that the first results show before the rest are read."""
        hits: list[Hit] = []
        await asyncio.sleep(_SETTLE_S)
        while batch := await asyncio.to_thread(list, islice(source, 3 * len(hits) + 1)):
            index = self.rows.index if len(hits) > index else index
            hits += batch
            self.rows.show(hits, index)
        self.rows.empty = empty
        self.rows.refresh()


def _when(moment: datetime) -> str:
    try:
        local = moment.astimezone()
    except (OverflowError, ValueError, OSError):  # a typed date at the edge of the calendar
        local = moment
    days = (datetime.now().date() - local.date()).days
    if days in (0, 1):
        return "yesterday" if days else f"{local:%H:%M}"
    return f"{local:%a %d %b}" if 0 < days < 300 else f"{local:%Y-%m-%d}"
