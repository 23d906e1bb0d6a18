"""The state behind the model picker."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.text import counted
from termchat.models.hub.references import is_repo_reference
from termchat.ui.state import model_listing as listing
from termchat.ui.state.app import AppState
from termchat.ui.state.fuzzy import fuzzy
from termchat.ui.state.model_listing import ModelListing, ModelRow

Tone = Literal["plain", "aside", "warning", "error"]
_WELCOME = "There is no model here yet. Choose one to download, or browse to a file of your own."
_BROWSE = ModelRow("browse", "Browse to a GGUF file…")


class ModelPickerState:
    """Disks, remotes and the hub are asked in the background, so none holds up another."""

    def __init__(self, state: AppState, reason: str, changed: Callable[[], None], *, vision: bool):
        """With `vision`, the user's text-only models are left out."""
        self._state, self._changed, self._vision = state, changed, vision
        self.notice: tuple[str, Tone] = (reason, "warning")
        self._listing: ModelListing | None = None
        self._remote: dict[str, list[ModelRow]] = {}
        self._repositories: dict[str, list[ModelRow]] = {}

    @property
    def ready(self) -> bool:
        return self._listing is not None

    def refresh(self) -> None:
        state = self._state
        state.pump.background(
            partial(listing.local_listing, state.workspace, state.resolver), self._listed
        )
        for name, remote in state.resolver.remotes.items():
            fetch = partial(listing.remote_rows, remote)
            state.pump.background(fetch, partial(self._fetched, self._remote, name))

    def rows(self, typed: str) -> list[ModelRow]:
        """What a filter leaves, and a way to the hub if it looks like a repository."""
        typed = typed.strip()
        if self._listing is None or typed in self._repositories:
            return self._repositories.get(typed, [])
        everything = self._listing.rows
        own = [o for o in everything if o.entry and (o.vision or not self._vision)]
        remote = [row for _, rows in sorted(self._remote.items()) for row in rows]
        starters = [] if own and self._vision else [o for o in everything if not o.entry]
        found = fuzzy(typed, [*own, *remote, *starters], lambda o: f"{o.name} {o.source}")
        if is_repo_reference(typed):
            # A near miss must not come between a repository's name and its listing.
            exact = [row for row in found if typed.casefold() in row.name.casefold()]
            note = "Enter lists what this repository offers."
            return [*exact, ModelRow("repository", typed, "hub", note=note)]
        return found if typed else [*found, _BROWSE]

    def look_up(self, reference: str) -> None:
        self.say(f"Asking the hub about {reference}…", "aside")

        def done(result: list[ModelRow] | TermchatError) -> None:
            self.notice = ("", "plain")
            self._fetched(self._repositories, reference, result)

        rows = partial(listing.repository_rows, reference, self._state.resolver)
        self._state.pump.background(rows, done)

    def download(self, reference: str) -> None:
        self.say("")
        self._state.downloads.toggle(reference)

    def usable(self, name: str) -> bool:
        """If it is not, the notice says why."""
        try:
            self._state.resolver.resolve(name)
        except TermchatError as error:
            self.say(error.message, "error")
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

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.notice = (text, tone)
        self._changed()

    def _listed(self, result: ModelListing | TermchatError) -> None:
        if isinstance(result, TermchatError):
            self.say(result.message, "error")
            return
        self._listing, said = result, self.notice[0]
        if not said and result.problems:
            count = counted(len(result.problems), "file")
            self.notice = (f"{count} left out. {result.problems[0]}", "aside")
        elif not (said or any(o.entry for o in result.rows) or self._state.resolver.remotes):
            self.notice = (_WELCOME, "plain")
        self._changed()

    def _fetched(
        self, into: dict[str, list[ModelRow]], key: str, result: list[ModelRow] | TermchatError
    ) -> None:
        if isinstance(result, TermchatError):
            self.notice = (result.message, "error")
        else:
            into[key] = result
        self._changed()
