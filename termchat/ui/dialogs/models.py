"""The model picker."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from textual import events, work
from textual.app import ComposeResult
from textual.containers import Horizontal

from termchat.chat import listing
from termchat.chat.controller import Chat
from termchat.chat.listing import Listing, Offer
from termchat.chat.updates import DownloadEnded, StatusChanged, Update
from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.text import byte_size, counted
from termchat.ui.dialogs.base import Picker
from termchat.ui.dialogs.files import FileDialog
from termchat.ui.dialogs.prompts import Ask
from termchat.ui.text import Part, fitted, meter
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.controls import Control, control_for
from termchat.ui.widgets.form import Form
from termchat.ui.widgets.note import Note

_VERDICTS = {"fits": "$success", "tight": "$warning", "too big": "$error"}
_FACTS_WIDTH = 46
_WELCOME = "There is no model here yet. Choose one to download, or browse to a file of your own."


class ModelPicker(Picker[Offer, str]):
    """Gives the name of the model to use."""

    HINTS = (("Enter", "use or download"), ("Tab", "load options"))

    def __init__(self, chat: Chat, reason: str = "", *, vision: bool = False) -> None:
        title = "Vision models" if vision else "Models"
        super().__init__(title, "Type to filter, or give a repository: org/name")
        self._chat, self._vision = chat, vision
        self._listing: Listing | None = None
        self._extra: list[Offer] = []
        self._repository: tuple[str, list[Offer]] = ("", [])
        self._notice, self._details = Note(id="notice"), Note(id="details")
        self._form = Form(map(control_for, LOADING.values()))
        self._say(reason, "$warning")

    def content(self) -> ComposeResult:
        yield self._notice
        yield self.field
        yield self.rows
        with Horizontal(id="below"):
            yield self._details
            yield self._form

    def on_mount(self) -> None:
        self.rows.empty = "Looking for models…"
        self._list()

    def describe(self, item: Offer, width: int) -> Sequence[Part]:
        name = item.name.removesuffix(f":{item.quantisation}")
        room = max(width - _FACTS_WIDTH, 12)
        if len(name) >= room - 2 and item.kind != "repository":
            name = name.rpartition("/")[2]
        mark = {"download": "↓ ", "repository": "→ "}.get(item.kind, "")
        style = "bold" if item.name == self._chat.model.name else ""
        label = (fitted(mark + name, room), style)
        if progress := self._chat.downloads.active.get(item.name):
            return [
                label,
                " ",
                *meter(progress.fraction, 26),
                f" {progress.fraction:4.0%} {progress.stage}",
            ]
        size = byte_size(item.size) if item.size else ""
        context = f"{round(item.context / 1024)}k" if item.context >= 1024 else item.context or ""
        facts = f"{size:>7} {fitted(item.quantisation, 7)}{context:>5} {'vision' * item.vision:6} "
        verdict = (f"{item.verdict or '':7} ", _VERDICTS.get(item.verdict or "", ""))
        return [label, (facts, "$muted"), verdict, (fitted(item.source, 11), "$muted")]

    def filter(self, typed: str, keep: str = "") -> None:
        if self._listing is None:
            return
        asked, variants = self._repository
        offers = [
            o for o in self._listing.offers if o.vision or o.kind != "local" or not self._vision
        ]
        offers.sort(key=lambda offer: offer.kind != "local")
        at = sum(offer.kind == "local" for offer in offers)
        offers[at:at] = self._extra
        found = variants if variants and typed == asked else listing.matching(offers, typed)
        wanted = (
            i
            for i, offer in enumerate(found)
            if offer.name == keep or (offer.preferred and not keep)
        )
        self.rows.empty = "Nothing matches."
        self.rows.show(found, next(wanted, 0))

    def choose(self, item: Offer) -> None:
        if item.kind == "download":
            self._say("")
            self._chat.downloads.toggle(item.name)
        elif item.kind == "repository":
            self._look_up(self.field.value)
        elif item.kind == "browse":
            dialog = FileDialog("Model file", Path.cwd())
            self.app.push_screen(dialog, lambda paths: self._use(str(paths[0])) if paths else None)
        else:
            self._use(item.name)

    def pressed(self, key: str) -> bool:
        if self._form.has_focus_within and key in ("escape", "tab", "shift+tab"):
            self.set_focus(self.field)
            self._show_details()
            return True
        return super().pressed(key)

    def observe(self, update: Update) -> None:
        if isinstance(update, StatusChanged):
            self.rows.refresh()
            self._show_details()
        elif isinstance(update, DownloadEnded) and isinstance(update.result, TermchatError):
            self._say(update.result.message, "$error")
            if self.rows.current and self.rows.current.name == update.reference:
                self.rows.move_to(self.rows.index + 1)  # so the next choice is one key away
        elif isinstance(update, DownloadEnded) and self._chat.model.choice is None:
            self.finish()
        elif isinstance(update, DownloadEnded):
            self._list(str(update.result))

    def on_rows_moved(self) -> None:
        offer = self.rows.current
        self._form.display = bool(offer and offer.entry)
        if offer and offer.entry:
            self._form.show(vars(self._chat.shelf.options(offer.name)))
        self._show_details()

    def on_descendant_focus(self, _: events.DescendantFocus) -> None:
        self._show_details()

    def on_control_changed(self, event: Control.Changed) -> None:
        self._set_option(event.name, event.value)

    def on_control_opened(self, event: Control.Opened) -> None:
        row = LOADING[event.name]
        question = Ask(row.label, str(self._form.controls[row.name].value), row.help)
        self.app.push_screen(
            question, lambda text: None if text is None else self._set_option(row.name, text)
        )

    def _set_option(self, name: str, value: object) -> None:
        offer, row, shelf = self.rows.current, LOADING[name], self._chat.shelf
        if not (offer and offer.entry and self._listing):
            return
        try:
            shelf.remember_options(
                offer.name, {name: row.default if value is None else row.parse(value)}
            )
        except TermchatError as error:
            self._say(error.message, "$error")
        offers = self._listing.offers
        changed = listing.local_offer(offer.entry, shelf.options(offer.name), self._listing.memory)
        offers[offers.index(offer)] = changed
        self.filter(self.field.value, keep=offer.name)

    def _use(self, name: str) -> None:
        try:
            self._chat.shelf.choose(name)
        except TermchatError as error:
            self._say(error.message, "$error")
        else:
            self.finish(name)

    def _say(self, text: str, style: str = "") -> None:
        self._notice.display = bool(text)
        self._notice.say((text, style))

    def _show_details(self) -> None:
        offer = self.rows.current
        parts: list[Part] = [(f"{short_model(offer.name)}\n", "bold"), offer.note] if offer else []
        if offer and (progress := self._chat.downloads.active.get(offer.name)):
            parts[1:] = [
                progress.describe(),
                ("\nEnter pauses. Esc lets it go on behind.", "$muted"),
            ]
        elif offer and offer.kind == "download":
            parts.append(("\n" * bool(offer.note) + "Enter downloads it.", "$muted"))
        elif isinstance(self.focused, Control):
            parts.append((f"\n{self.focused.row.help}", "$primary"))
        elif offer and offer.entry:
            header = offer.entry.header
            billions = header.parameters / 1e9
            count = f"{billions:.1f}B" if billions >= 1 else f"{billions * 1000:.0f}M"
            parts.append(
                (f"\n{header.architecture}, {count} parameters\n{offer.entry.path}", "$muted")
            )
        self._details.say(*parts)

    @work(exclusive=True, group="list")
    async def _list(self, keep: str = "") -> None:
        chat = self._chat
        self._listing = await asyncio.to_thread(listing.local_listing, chat.workspace, chat.shelf)
        self.filter(self.field.value, keep)
        problems, owned = self._listing.problems, any(o.entry for o in self._listing.offers)
        if not self._notice.display and problems:
            self._say(f"{counted(len(problems), 'file')} left out. {problems[0]}", "$muted")
        elif not (self._notice.display or owned or chat.shelf.remotes):
            self._say(_WELCOME)
        self._extra = []
        for remote in chat.shelf.remotes.values():
            self._extra += await self._fetched(listing.remote_offers, remote)
            self.filter(self.field.value, self.rows.current.name if self.rows.current else "")

    @work(exclusive=True, group="repository")
    async def _look_up(self, typed: str) -> None:
        self._say(f"Asking the hub about {typed}…", "$muted")
        if offers := await self._fetched(listing.repository_offers, typed.strip()):
            self._say("")
            self._repository = (typed, offers)
            self.filter(self.field.value)

    async def _fetched(self, fetch: Callable[..., list[Offer]], source: object) -> list[Offer]:
        try:
            return await asyncio.to_thread(fetch, source)
        except TermchatError as error:
            self._say(error.message, "$error")
            return []
