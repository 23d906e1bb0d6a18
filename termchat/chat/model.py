"""Follows the chosen model from its name to being loaded."""

from collections.abc import Callable

from termchat.chat.link import Link
from termchat.chat.recovery import Recovery
from termchat.chat.shelf import Choice, Shelf
from termchat.chat.updates import Noticed, Observer, SettingsChanged, StatusChanged
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel
from termchat.core.protocol import (
    Event,
    Load,
    LoadProgressed,
    ModelInfo,
    ModelLoaded,
    ModelUnloaded,
    NoticeRaised,
    RequestFailed,
    Unload,
)


class ActiveModel:
    def __init__(
        self,
        shelf: Shelf,
        link: Link,
        recovery: Recovery,
        tell: Observer,
        settled: Callable[[TermchatError | None], None],
    ) -> None:
        """`settled` hears when a load has ended, and its error if it failed."""
        self._shelf, self._link, self._recovery = shelf, link, recovery
        self._tell, self._settled = tell, settled
        self.choice: Choice | None = None
        self.info: ModelInfo | None = None
        """Set while the model is loaded."""
        self.progress: float | None = None
        """Set while the model is loading."""
        self._request = 0

    @property
    def name(self) -> str:
        return self.info.name if self.info else self.choice.spec.name if self.choice else ""

    @property
    def blind(self) -> bool:
        """Known to read text only."""
        if self.info:
            return not self.info.vision
        spec = self.choice and self.choice.spec
        return isinstance(spec, LocalModel) and spec.mmproj is None

    def use(self, choice: Choice | None) -> None:
        """Load a model, unless it is the one in use. None leaves no model chosen."""
        same = choice and self.choice and choice.spec == self.choice.spec
        if not same:
            self.cancel()
            if choice is None:
                self.unload()
            self.info = None
        self.choice = choice
        self.ensure_loaded()
        self._tell(SettingsChanged())
        self._tell(StatusChanged())

    def ensure_loaded(self) -> None:
        if self.choice and self.info is None and self.progress is None:
            spec, self.progress = self.choice.spec, 0.0
            self._recovery.note_loading(spec.name)
            self._request = self._link.request(lambda id_: Load(id_, spec), self._on_event)

    def cancel(self) -> None:
        if self.progress is not None:
            self._link.cancel(self._request)
            self._end_load()
            self._link.engine.submit(Unload(0))  # in case the load had just finished

    def unload(self) -> None:
        self.cancel()
        if self.info:
            self.info = None
            self._link.engine.submit(Unload(0))
        self._tell(StatusChanged())

    def larger_context(self, needed: int) -> int | None:
        """A context that holds `needed` tokens and a reply, if the model and the memory allow."""
        from termchat.chat.listing import context_that_fits

        if not (self.info and self.choice and self.choice.entry):
            return None
        options = self._shelf.options(self.name)
        return context_that_fits(self.choice.entry, options, self.info.context, needed)

    def _on_event(self, event: Event) -> None:
        match event:
            case LoadProgressed(fraction=fraction):
                self.progress = fraction
            case NoticeRaised(message=message):
                self._tell(Noticed(message))
            case ModelLoaded(info=info):
                self._end_load()
                self.info = info
                self._shelf.note_use(info.name)
                self._tell(SettingsChanged())
                self._settled(None)
            case RequestFailed(error=error):
                self._end_load()
                self._settled(error)
            case ModelUnloaded():
                self._end_load()
        self._tell(StatusChanged())

    def _end_load(self) -> None:
        self._link.forget(self._request)
        self.progress = None
        if self.choice:
            self._recovery.note_survived(self.choice.spec.name)
