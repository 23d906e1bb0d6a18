"""The list of saved conversations, which searches them as one types."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

from rich.cells import cell_len
from textual import work
from textual.app import ComposeResult
from textual.worker import Worker

from termchat.core.text import counted
from termchat.store.library.search import Hit
from termchat.store.sessions.labels import shown_tags
from termchat.ui.activity import ACTIVITY
from termchat.ui.dialogs.base import Picker
from termchat.ui.dialogs.prompts import LineDialog, Menu
from termchat.ui.failures import reporting
from termchat.ui.state.app import AppState
from termchat.ui.state.saved_chats import SavedChats
from termchat.ui.state.updates import Status, Update
from termchat.ui.text import Styled, fitted
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.label import Label

_SETTLE_S = 0.03  # for the next key of a burst
_WHEN_WIDTH = 12
_PIN = "★ "
_PLACEHOLDER = 'Type words to search, or a "phrase in quotes". Tab filters by tag'
_NONE_YET = "No conversation has been saved yet."
TAGS_NOTE = "Put spaces between tags. Delete one to take it off."
EXPORT_NOTE = "End the name in .md, in .html for one web page, or in .json."


class ChatList(Picker[Hit, Hit]):
    """Gives the chosen conversation, with the place that matched the search."""

    HINTS = (
        ("Enter", "open"),
        ("F2", "rename"),
        ("^P", "pin"),
        ("^T", "tag"),
        ("^E", "export"),
        ("^D", "delete"),
    )

    def __init__(self, state: AppState, saved: SavedChats, typed: str = "") -> None:
        super().__init__("Conversations", _PLACEHOLDER, typed)
        self._state, self._saved = state, saved
        self._details = Label(id="preview")
        self._tag = ""
        self._filling: Worker[None] | None = None
        self._open_first = False
        self._activity = state.status.elsewhere

    def observe(self, update: Update) -> None:
        if isinstance(update, Status) and update.elsewhere != self._activity:
            self._activity = update.elsewhere
            self.rows.refresh()

    def content(self) -> ComposeResult:
        yield from super().content()
        yield self._details

    def describe(self, item: Hit, width: int) -> Sequence[Styled]:
        summary, room = item.summary, width - _WHEN_WIDTH
        is_open = summary.path == self._state.chat.saver.path
        style = "$error" if summary.problem else "bold" if is_open else ""
        split = room * 2 // 5 if item.snippet else room // 2
        title: list[Styled] = [(_PIN if summary.pinned else "", "$warning"), (summary.title, style)]
        if item.snippet:
            rest = _marked(item, "$muted", _lead_in(item, room - split))
        elif summary.problem:
            rest = [("cannot be opened", "$muted")]
        else:
            tags = shown_tags(summary.tags)
            rest = [(tags and f"{tags} ", "$primary"), (summary.preview, "$muted")]
        activity = self._activity.get(summary.path)
        words, colour = ACTIVITY[activity] if activity else (_when(summary.updated), "$muted")
        when = (words.rjust(_WHEN_WIDTH), colour)
        return [*_column(title, split - 2), "  ", *_column(rest, room - split), when]

    def filter(self, typed: str, index: int = 0, follow: Path | None = None) -> None:
        """The cursor goes to the row of `follow`, or else to `index`."""
        self._open_first = False
        self.rows.empty = "Searching…"
        self.rows.show([])
        empty = "Nothing matches." if typed.strip() or self._tag else _NONE_YET
        self._filling = self._fill(self._saved.hits(typed, self._tag), index, follow, empty)

    def choose(self, item: Hit) -> None:
        self.finish(item)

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
        elif key == "ctrl+p" and hit:
            self._pin(hit)
        elif key == "ctrl+t" and hit:
            question = LineDialog("Tags", "".join(f"{t} " for t in hit.summary.tags), TAGS_NOTE)
            self.app.push_screen(question, lambda text: self._retag(hit, text))
        elif key == "tab":
            self._choose_tag()
        elif key == "enter" and not hit and self._filling and not self._filling.is_finished:
            self._open_first = True  # typed ahead of the results
        elif key == "ctrl+z":
            self._saved.restore(self._refresh_list)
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
            self._details.say(
                (" · ".join(facts) + "  ", "$muted"),
                (shown_tags(summary.tags) + "\n", "$primary"),
                *(_marked(hit, "") if hit.snippet else [summary.preview]),
            )

    def on_unmount(self) -> None:
        self._saved.end_search()

    def _refresh_list(self, follow: Path | None = None) -> None:
        if self.is_attached:
            self.filter(self.field.value, 0 if follow else self.rows.index, follow)

    def _pin(self, hit: Hit) -> None:
        path = hit.summary.path
        self._saved.pin(path, not hit.summary.pinned, lambda: self._refresh_list(path))

    def _retag(self, hit: Hit, typed: str | None) -> None:
        if typed is not None:
            with reporting(self):
                self._saved.retag(hit.summary.path, hit.summary.tags, typed, self._refresh_list)

    @work(exclusive=True, group="tags")
    async def _choose_tag(self) -> None:
        with reporting(self):
            counts = await asyncio.to_thread(self._saved.tags)
            if not (counts or self._tag):
                self.notify("No conversation has a tag yet. Ctrl+T gives this one some.")
                return
            tags = ["", *(tag for tag, _ in counts)]
            entries = [("All conversations", ""), *((f"#{tag}", f"{n:,}") for tag, n in counts)]
            chosen = await self.app.push_screen_wait(Menu("Filter by tag", entries))
            if chosen is not None:
                self._tag = tags[chosen]
                self.retitle(f"Conversations tagged #{self._tag}" if chosen else "Conversations")
                self.filter(self.field.value)

    def _rename(self, hit: Hit, title: str) -> None:
        with reporting(self):
            self._saved.rename(hit.summary.path, title, self._refresh_list)

    def _export(self, hit: Hit, typed: str) -> None:
        with reporting(self):
            self._saved.export(hit.summary.path, typed)

    def _trash(self, hit: Hit) -> None:
        def trashed() -> None:
            self.app.notify(f"Moved to the trash: {hit.summary.title}. Ctrl+Z brings it back.")
            self._refresh_list()

        with reporting(self):
            self._saved.trash(hit.summary.path, trashed)

    @work(exclusive=True)
    async def _fill(
        self, source: Iterator[Hit], index: int, follow: Path | None, empty: str
    ) -> None:
        """In growing batches, so that the first results show before the rest are read."""
        hits: list[Hit] = []
        await asyncio.sleep(_SETTLE_S)
        while batch := await asyncio.to_thread(list, islice(source, 3 * len(hits) + 1)):
            index = self.rows.index if len(hits) > index else index
            hits += batch
            if followed := [n for n, hit in enumerate(hits) if hit.summary.path == follow]:
                index, follow = followed[0], None
            self.rows.show(hits, index)
            if self._open_first:
                self.choose(hits[0])
        self.rows.empty = empty
        self.rows.refresh()


def _marked(hit: Hit, style: str, start: int = 0) -> list[Styled]:
    """The snippet from `start` on, with the words that were found standing out."""
    parts: list[Styled] = [("…" if start else "", style)]
    for first, last in hit.marks:
        first = max(first, start)
        parts += [(hit.snippet[start:first], style), (hit.snippet[first:last], "bold $primary")]
        start = max(start, last)
    return [*parts, (hit.snippet[start:], style)]


def _lead_in(hit: Hit, width: int) -> int:
    """Where to start a snippet, at a word, so that a row of `width` shows the most of the words."""
    text = hit.snippet

    def shown(start: int) -> int:
        seen = (
            text[a:b] for a, b in hit.marks if a >= start and cell_len(text[start:b]) < width - 1
        )
        return len(set(map(str.casefold, seen)))

    starts = [0]
    for first, _ in hit.marks:
        early = max(first - width // 5, 0)
        starts += [max(text.find(" ", early, first) + 1, early), first]
    return max((start for start in starts if start != 1), key=shown)


def _column(parts: Sequence[Styled], width: int) -> list[Styled]:
    """The parts, cut or padded to exactly `width` cells."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    line, cut = fitted("".join(text for text, _ in pairs), width), list[Styled]()
    for text, style in pairs:
        cut.append((line[: len(text)], style))
        line = line[len(text) :]
    return [*cut, line]


def _when(moment: datetime) -> str:
    try:
        local = moment.astimezone()
    except (OverflowError, ValueError, OSError):  # a typed date at the edge of the calendar
        local = moment
    days = (datetime.now().date() - local.date()).days
    if days in (0, 1):
        return "yesterday" if days else f"{local:%H:%M}"
    return f"{local:%a %d %b}" if 0 < days < 300 else f"{local:%Y-%m-%d}"
