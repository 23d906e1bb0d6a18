"""Tracks whether one model is loaded, and what it can do."""

from collections.abc import Callable, Iterable

from termchat.core import protocol as p
from termchat.core.errors import TermchatError, TextOnlyError
from termchat.core.loading import LocalModel
from termchat.core.message import Message
from termchat.retrieval.cache import RetrievalCache
from termchat.runtime.client import EngineClient
from termchat.runtime.events import Failed, ModelEvent, ModelReady, Noticed
from termchat.runtime.model_resolver import ResolvedModel
from termchat.runtime.recovery import CrashRecovery
from termchat.runtime.speed import SpeedEstimate

AfterLoad = Callable[[TermchatError | None], object]


class ModelHandle:
    """The runtime's side of a model. It loads it on demand, however many callers wait for it."""

    def __init__(
        self,
        resolved: ResolvedModel,
        client: EngineClient,
        recovery: CrashRecovery,
        retrieval: RetrievalCache,
        emit: Callable[[ModelEvent], object],
    ) -> None:
        self.resolved, self.spec, self.client = resolved, resolved.spec, client
        self._recovery, self._emit = recovery, emit
        self.retrieval, self.speed = retrieval, SpeedEstimate(resolved)
        self.info: p.ModelInfo | None = None
        """Set while the model is loaded."""
        self.progress: float | None = None
        """Set while the model is loading."""
        self._request = 0
        self._waiting: list[AfterLoad] = []

    @property
    def name(self) -> str:
        return self.info.name if self.info else self.spec.name

    @property
    def text_only(self) -> bool:
        """Until it is loaded, a remote's model has the benefit of the doubt."""
        if self.info:
            return not self.info.vision
        return isinstance(self.spec, LocalModel) and self.spec.mmproj is None

    @property
    def parallel(self) -> int:
        """How many replies it writes at once, which is known only once it is loaded."""
        return self.info.parallel if self.info else 1

    def image_refusal(self, messages: Iterable[Message]) -> TextOnlyError | None:
        """The error for the first image in `messages`, if this model cannot see."""
        image = next((image for message in messages for image in message.images), None)
        return TextOnlyError(self.name, image.name) if image and self.text_only else None

    def larger_context(self, needed: int) -> int | None:
        """A context that holds `needed` tokens and a reply, if the model and the memory allow."""
        from termchat.engine import hardware
        from termchat.models.memory import fit

        entry = self.resolved.entry
        if not (self.info and entry and isinstance(self.spec, LocalModel)):
            return None
        model = (entry.header, entry.projector, self.spec.options)
        memory = hardware.free_memory(self.spec.options.gpu_layers)
        return fit.larger_context(*model, self.info.context, needed, memory)

    def load(self, then: AfterLoad | None = None) -> None:
        """`then` is called once the model is loaded, perhaps at once, or with why it is not."""
        if then and self.info:
            then(None)
        elif then:
            self._waiting.append(then)
        if self.info is None and self.progress is None:
            self.progress = 0.0
            self._recovery.note_loading(self.spec.name)
            self._request = self.client.request(lambda id_: p.Load(id_, self.spec), self._on_event)

    def unload(self) -> None:
        """Free the model, or give up loading it."""
        if self.info or self.progress is not None:
            self.client.abandon(self._request)
            self.client.submit(p.Unload(0, self.spec))
            self._on_event(p.ModelUnloaded(self._request))

    def _on_event(self, event: p.Event) -> None:
        match event:
            case p.LoadProgressed(fraction=fraction):
                self.progress = fraction
            case p.NoticeRaised(message=message):
                self._emit(Noticed(message))
            case p.ModelLoaded(info=info):
                self.info = info
                self._emit(ModelReady(info))
                self._end_load(None)
            case p.RequestFailed(error=error):
                if not self._waiting:
                    self._emit(Failed(error))
                self._end_load(error)
            case p.ModelUnloaded():
                self._end_load(TermchatError("model", f"{self.name} was unloaded. Try again."))

    def _end_load(self, error: TermchatError | None) -> None:
        if self.progress is not None:
            self._recovery.note_survived(self.spec.name)
        self.info, self.progress = None if error else self.info, None
        waiting, self._waiting = self._waiting, []
        for then in waiting:
            then(error)
