"""The state behind the model picker."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.text import counted
from termchat.models.hub.references import is_repo_reference
from termchat.runtime.tasks import in_thread
from termchat.ui.chat.state.app import AppState
from termchat.ui.fuzzy import fuzzy
from termchat.ui.models.state import listing
from termchat.ui.models.state.listing import ModelListing, ModelRow

Tone = Literal["plain", "aside", "warning", "error"]
_WELCOME = "There is no model here yet. Choose one to download, or browse to a file of your own."
_BROWSE = ModelRow("browse", "Browse to a GGUF file…")


class ModelPickerState:
    """Gathers models from disks, remotes and the hub, none of which holds up another."""

    def __init__(self, state: AppState, reason: str, changed: Callable[[], None], *, vision: bool):
        """With `vision`, text-only models are left out."""
        self._state, self._changed, self._vision = state, changed, vision
        self.notice: tuple[str, Tone] = (reason, "warning")
        self._listing: ModelListing | None = None
        self._remote: dict[str, list[ModelRow]] = {}
        self._repositories: dict[str, list[ModelRow]] = {}

    @property
    def ready(self) -> bool:
        return self._listing is not None

    async def refresh(self) -> None:
        state, embedder = self._state, self._state.workspace.config.embedder
        remotes = (
            self._fetch(self._remote, name, partial(listing.remote_rows, remote, embedder))
            for name, remote in state.resolver.remotes.items()
        )
        await asyncio.gather(self._list_local(), *remotes)

    def rows(self, typed: str) -> list[ModelRow]:
        """List what a filter leaves, and a way to the hub if it looks like a repository."""
        typed = typed.strip()
        if self._listing is None or typed in self._repositories:
            return self._repositories.get(typed, [])
        everything = self._listing.rows
        own = [o for o in everything if o.entry and (o.vision or not self._vision)]
        remote = [row for _, rows in sorted(self._remote.items()) for row in rows]
        starters = [o for o in everything if not o.entry]
        if self._vision:
            starters = [] if own else [o for o in starters if "sees" in o.abilities]
        found = fuzzy(typed, [*own, *remote, *starters], lambda o: f"{o.name} {o.source}")
        if is_repo_reference(typed):
            # A near miss must not come between a repository's name and its listing.
            exact = [row for row in found if typed.casefold() in row.name.casefold()]
            note = "Enter lists what this repository offers."
            return [*exact, ModelRow("repository", typed, "hub", note=note)]
        return found if typed else [*found, _BROWSE]

    async def look_up(self, reference: str) -> None:
        self.set_notice(f"Asking the hub about {reference}…", "aside")
        rows = partial(listing.repository_rows, reference, self._state.resolver)
        if await self._fetch(self._repositories, reference, rows):
            self.set_notice("")

    def download(self, reference: str) -> None:
        self.set_notice("")
        self._state.toggle_download(reference)

    def usable(self, name: str) -> bool:
        """Whether a model can be used. If not, the notice says why."""
        try:
            self._state.resolver.resolve(name)
        except TermchatError as error:
            self.set_notice(error.message, "error")
            return False
        return True

    def set_option(self, row: ModelRow, name: str, raw: object) -> None:
        """Remember a load option for a model. None goes back to what the config gives."""
        if row.entry is None or self._listing is None:
            return
        resolver = self._state.resolver
        try:
            resolver.remember_option(
                row.name, name, None if raw is None else LOADING[name].parse(raw)
            )
        except TermchatError as error:
            self.notice = (error.message, "error")
        new = listing.local_row(row.entry, resolver, self._listing.memory)
        self._listing.rows[:] = [new if o.name == new.name else o for o in self._listing.rows]
        self._changed()

    def set_notice(self, text: str, tone: Tone = "plain") -> None:
        self.notice = (text, tone)
        self._changed()

    async def _list_local(self) -> None:
        state = self._state
        try:
            self._listing = found = await in_thread(
                listing.local_listing, state.workspace, state.resolver
            )
        except TermchatError as error:
            self.set_notice(error.message, "error")
            return
        has_notice = self.notice[0]
        if not has_notice and found.problems:
            count = counted(len(found.problems), "file")
            self.notice = (f"{count} left out. {found.problems[0]}", "aside")
        elif not (has_notice or any(row.entry for row in found.rows) or state.resolver.remotes):
            self.notice = (_WELCOME, "plain")
        self._changed()

    async def _fetch(
        self, into: dict[str, list[ModelRow]], key: str, rows: Callable[[], list[ModelRow]]
    ) -> bool:
        try:
            into[key] = await in_thread(rows)
        except TermchatError as error:
            self.set_notice(error.message, "error")
            return False
        self._changed()
        return True
