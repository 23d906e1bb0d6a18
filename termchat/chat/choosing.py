"""The state behind the model picker."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from termchat.chat import listing
from termchat.chat.controller import Chat
from termchat.chat.listing import Listing, Offer
from termchat.chat.matching import fuzzy
from termchat.core.errors import TermchatError
from termchat.core.loading import LOADING
from termchat.core.text import counted
from termchat.models.references import is_repo_reference

Tone = Literal["plain", "aside", "warning", "error"]
_WELCOME = "There is no model here yet. Choose one to download, or browse to a file of your own."
_BROWSE = Offer("browse", "Browse to a GGUF file…")


class Choosing:
    """Disks, remotes and the hub are asked in the background, so none holds up another."""

    def __init__(self, chat: Chat, reason: str, changed: Callable[[], None], *, vision: bool):
        """With `vision`, the user's text-only models are left out."""
        self._chat, self._changed, self._vision = chat, changed, vision
        self.notice: tuple[str, Tone] = (reason, "warning")
        self._listing: Listing | None = None
        self._remote: dict[str, list[Offer]] = {}
        self._repositories: dict[str, list[Offer]] = {}

    @property
    def ready(self) -> bool:
        return self._listing is not None

    def refresh(self) -> None:
        chat = self._chat
        chat.link.background(
            partial(listing.local_listing, chat.workspace, chat.shelf), self._listed
        )
        for name, remote in chat.shelf.remotes.items():
            fetch = partial(listing.remote_offers, remote)
            chat.link.background(fetch, partial(self._fetched, self._remote, name))

    def offers(self, typed: str) -> list[Offer]:
        """What a filter leaves, and a way to the hub if it looks like a repository."""
        typed = typed.strip()
        if self._listing is None or typed in self._repositories:
            return self._repositories.get(typed, [])
        everything = self._listing.offers
        own = [o for o in everything if o.entry and (o.vision or not self._vision)]
        remote = [offer for _, offers in sorted(self._remote.items()) for offer in offers]
        starters = [] if own and self._vision else [o for o in everything if not o.entry]
        found = fuzzy(typed, [*own, *remote, *starters], lambda o: f"{o.name} {o.source}")
        if is_repo_reference(typed):
            # A near miss must not come between a repository's name and its listing.
            exact = [offer for offer in found if typed.casefold() in offer.name.casefold()]
            note = "Enter lists what this repository offers."
            return [*exact, Offer("repository", typed, "hub", note=note)]
        return found if typed else [*found, _BROWSE]

    def look_up(self, reference: str) -> None:
        self.say(f"Asking the hub about {reference}…", "aside")

        def done(result: list[Offer] | TermchatError) -> None:
            self.notice = ("", "plain")
            self._fetched(self._repositories, reference, result)

        self._chat.link.background(partial(listing.repository_offers, reference), done)

    def download(self, reference: str) -> None:
        self.say("")
        self._chat.downloads.toggle(reference)

    def usable(self, name: str) -> bool:
        """If it is not, the notice says why."""
        try:
            self._chat.shelf.choose(name)
        except TermchatError as error:
            self.say(error.message, "error")
            return False
        return True

    def set_option(self, offer: Offer, name: str, raw: object) -> None:
        """Remember a load option for a model. None goes back to what the config gives."""
        if offer.entry is None or self._listing is None:
            return
        shelf = self._chat.shelf
        try:
            shelf.remember_option(
                offer.name, name, None if raw is None else LOADING[name].parse(raw)
            )
        except TermchatError as error:
            self.notice = (error.message, "error")
        new = listing.local_offer(offer.entry, shelf.options(offer.name), self._listing.memory)
        self._listing.offers[:] = [new if o.name == new.name else o for o in self._listing.offers]
        self._changed()

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.notice = (text, tone)
        self._changed()

    def _listed(self, result: Listing | TermchatError) -> None:
        if isinstance(result, TermchatError):
            self.say(result.message, "error")
            return
        self._listing, said = result, self.notice[0]
        if not said and result.problems:
            count = counted(len(result.problems), "file")
            self.notice = (f"{count} left out. {result.problems[0]}", "aside")
        elif not (said or any(o.entry for o in result.offers) or self._chat.shelf.remotes):
            self.notice = (_WELCOME, "plain")
        self._changed()

    def _fetched(
        self, into: dict[str, list[Offer]], key: str, result: list[Offer] | TermchatError
    ) -> None:
        if isinstance(result, TermchatError):
            self.notice = (result.message, "error")
        else:
            into[key] = result
        self._changed()
