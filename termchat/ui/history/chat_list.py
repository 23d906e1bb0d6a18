"""The list of saved conversations, which searches them as one types."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.worker import Worker

from termchat.core.text import counted
from termchat.runtime.tasks import in_thread
from termchat.store.library.search import Hit
from termchat.store.library.summary import Summary
from termchat.store.sessions.labels import shown_tags
from termchat.ui.chat.bars import ACTIVITY
from termchat.ui.chat.state.app import AppState
from termchat.ui.dialogs.base import Picker
from termchat.ui.dialogs.prompts import LineDialog, Menu
from termchat.ui.history.state import SavedChats
from termchat.ui.jobs import ask, job, spawn
from termchat.ui.text import Styled, fitted
from termchat.ui.transcript.labels import short_model
from termchat.ui.updates import Status, Update
from termchat.ui.widgets.label import Label

_SETTLE_S = 0.03  # for the next key of a burst
_WHEN_WIDTH = 12
_PIN = "★ "
_PLACEHOLDER = 'Type words to search, or a "phrase in quotes". Tab filters by tag'
_NONE_YET = "No conversation has been saved yet."
TAGS_NOTE = "Put spaces between tags. Delete one to take it off."
EXPORT_NOTE = (
    "End the name in .md, .html or .json. It gets what the transcript shows. "
    "Add --full for the attached documents and the system prompt."
)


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
        """Search anew, and put the cursor on the row of `follow`, or else on `index`."""
        self._open_first = False
        self.rows.empty = "Searching…"
        self.rows.show([])
        self._filling = self._fill(typed, index, follow)

    def choose(self, item: Hit) -> None:
        self.finish(item)

    def pressed(self, key: str) -> bool:
        self.update_filter()
        hit = self.rows.current
        changes = {"f2": self._rename, "ctrl+e": self._export, "ctrl+p": self._pin}
        changes |= {"ctrl+t": self._retag, "ctrl+d": self._trash}
        change = changes.get("ctrl+d" if key == "delete" and not self.field.value else key)
        if hit and change:
            spawn(self, change(hit.summary))
        elif key == "tab":
            self._choose_tag()
        elif key == "enter" and not hit and self._filling and not self._filling.is_finished:
            self._open_first = True  # typed ahead of the results
        elif key == "ctrl+z":
            spawn(self, self._restore())
        else:
            return super().pressed(key)
        return True

    def on_row_list_moved(self) -> None:
        if (hit := self.rows.current) is None:
            self._details.show_text()
        elif hit.summary.problem:
            self._details.show_text((hit.summary.problem, "$error"))
        else:
            summary = hit.summary
            facts = filter(None, [counted(summary.messages, "message"), short_model(summary.model)])
            self._details.show_text(
                (" · ".join(facts) + "  ", "$muted"),
                (shown_tags(summary.tags) + "\n", "$primary"),
                *(_marked(hit, "") if hit.snippet else [summary.preview]),
            )

    def on_unmount(self) -> None:
        self._saved.end_search()

    def _refresh_list(self, follow: Path | None = None) -> None:
        if self.is_attached:
            self.filter(self.field.value, 0 if follow else self.rows.index, follow)

    async def _pin(self, chat: Summary) -> None:
        await self._saved.pin(chat.path, not chat.pinned)
        self._refresh_list(chat.path)

    async def _retag(self, chat: Summary) -> None:
        typed = await ask(self, LineDialog("Tags", "".join(f"{t} " for t in chat.tags), TAGS_NOTE))
        await self._saved.retag(chat.path, chat.tags, typed)
        self._refresh_list()

    async def _rename(self, chat: Summary) -> None:
        if title := await ask(self, LineDialog("Rename", chat.title)):
            await self._saved.rename(chat.path, title)
            self._refresh_list()

    async def _export(self, chat: Summary) -> None:
        if typed := await ask(self, LineDialog("Export to", f"{chat.id}.md", EXPORT_NOTE)):
            await self._saved.export(chat.path, typed)

    async def _trash(self, chat: Summary) -> None:
        await self._saved.trash(chat.path)
        self.app.notify(f"Moved to the trash: {chat.title}\nCtrl+Z brings it back.")
        self._refresh_list()

    async def _restore(self) -> None:
        await self._saved.restore()
        self._refresh_list()

    @job
    async def _choose_tag(self) -> None:
        counts = await self._saved.tags()
        if not (counts or self._tag):
            self.notify("No conversation has a tag yet. Ctrl+T gives this one some.")
            return
        entries = [("All conversations", ""), *((f"#{tag}", f"{n:,}") for tag, n in counts)]
        chosen = await ask(self, Menu("Filter by tag", entries))
        self._tag = counts[chosen - 1][0] if chosen else ""
        self.retitle(f"Conversations tagged #{self._tag}" if chosen else "Conversations")
        self.filter(self.field.value)

    @job
    async def _fill(self, typed: str, index: int, follow: Path | None) -> None:
        """List the hits in growing batches, so that the first show before the rest are found."""
        hits, source = list[Hit](), await self._saved.hits(typed, self._tag)
        await asyncio.sleep(_SETTLE_S)
        while batch := await in_thread(list[Hit], islice(source, 3 * len(hits) + 1)):
            index = self.rows.index if len(hits) > index else index
            hits += batch
            if followed := [n for n, hit in enumerate(hits) if hit.summary.path == follow]:
                index, follow = followed[0], None
            self.rows.show(hits, index)
            if self._open_first:
                self.choose(hits[0])
        self.rows.empty = "Nothing matches." if typed.strip() or self._tag else _NONE_YET
        self.rows.refresh()


def _marked(hit: Hit, style: str, start: int = 0) -> list[Styled]:
    """Return the snippet from `start` on, with the words that were found standing out."""
    parts: list[Styled] = [("…" if start else "", style)]
    for first, last in hit.marks:
        first = max(first, start)
        parts += [(hit.snippet[start:first], style), (hit.snippet[first:last], "bold $primary")]
        start = max(start, last)
    return [*parts, (hit.snippet[start:], style)]


def _lead_in(hit: Hit, width: int) -> int:
    """Find the word to start a snippet at, so that a row of `width` shows the most matches."""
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
    """Cut or pad the parts to exactly `width` cells."""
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
