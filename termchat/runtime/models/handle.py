"""Tracks whether one model is loaded, and what it can do."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from termchat.core import protocol as p
from termchat.core.errors import TermchatError, TextOnlyError
from termchat.core.loading import LocalModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.retrieval.cache import RetrievalCache
from termchat.runtime import events
from termchat.runtime.client import EngineClient, EngineRequest
from termchat.runtime.models.recovery import CrashRecovery
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.models.speed import SpeedEstimate
from termchat.runtime.tasks import Tasks


class ModelHandle:
    """Loads a model on demand, once, however many callers wait for it."""

    def __init__(
        self,
        resolved: ResolvedModel,
        client: EngineClient,
        tasks: Tasks,
        recovery: CrashRecovery,
        retrieval: RetrievalCache,
        emit: Callable[[events.RuntimeEvent], object],
    ) -> None:
        self.resolved, self.spec, self.client, self.tasks = resolved, resolved.spec, client, tasks
        self._recovery, self._emit = recovery, emit
        self.retrieval, self.speed = retrieval, SpeedEstimate(resolved)
        self.info: p.ModelInfo | None = None
        """Set while the model is loaded."""
        self.progress: float | None = None
        """Set while the model is loading."""
        self._residence: tuple[EngineRequest, asyncio.Task[None]] | None = None
        self._waiters: list[asyncio.Future[p.ModelInfo]] = []

    @property
    def name(self) -> str:
        return self.info.name if self.info else self.spec.name

    @property
    def text_only(self) -> bool:
        """Whether it cannot see. A remote's model is assumed to see until it is loaded."""
        if self.info:
            return not self.info.vision
        return isinstance(self.spec, LocalModel) and self.spec.mmproj is None

    @property
    def parallel(self) -> int:
        """How many replies it writes at once, which is known only once it is loaded."""
        return self.info.parallel if self.info else 1

    def image_refusal(self, messages: Iterable[Message]) -> TextOnlyError | None:
        """Return the error for the first image in `messages`, if this model cannot see."""
        image = next((image for message in messages for image in message.images), None)
        return TextOnlyError(self.name, image.name) if image and self.text_only else None

    def larger_context(self, needed: int) -> int | None:
        """Find a context for `needed` tokens and a reply, if the model and the memory allow."""
        from termchat.engine import hardware
        from termchat.models.memory import fit

        entry = self.resolved.entry
        if not (self.info and entry and isinstance(self.spec, LocalModel)):
            return None
        model = (entry.header, entry.projector, self.spec.options)
        memory = hardware.free_memory(self.spec.options.gpu_layers)
        return fit.larger_context(*model, self.info.context, needed, memory)

    def start_loading(self) -> None:
        """Begin to load it, if need be. A failure that nobody waits for is told to the front."""
        if self._residence is None:
            request = self.client.request(p.Load, self.spec)
            self._recovery.note_loading(self.spec.name)
            self.progress, self._residence = 0.0, (request, self.tasks.start(self._follow(request)))

    async def load(self) -> p.ModelInfo:
        """Wait until it is loaded. Cancelling the caller does not cancel the load."""
        if self.info:
            return self.info
        self.start_loading()
        self._waiters.append(loaded := asyncio.Future[p.ModelInfo]())
        return await loaded

    def unload(self) -> None:
        """Free the model, or give up loading it."""
        if self._residence:
            request, following = self._residence
            following.cancel()
            request.cancel()
            self.client.submit(p.Unload(0, self.spec))
            self._settle(self.unloaded_error())

    async def measure(
        self, prompts: Sequence[Prompt], sampling: Sampling
    ) -> Sequence[p.PromptSize]:
        request = self.client.request(p.Measure, self.spec, tuple(prompts), sampling)
        sizes = (await request.result(p.PromptsMeasured)).sizes
        if len(sizes) != len(prompts):
            raise self.unloaded_error()
        return sizes

    def unloaded_error(self) -> TermchatError:
        return TermchatError("model", f"{self.name} was unloaded. Try again.")

    async def _follow(self, request: EngineRequest) -> None:
        """Follow the load, and then wait in case the engine frees the model for another's sake."""
        try:
            async for event in request:
                match event:
                    case p.LoadProgressed(fraction=fraction):
                        self.progress = fraction
                        self._emit(events.Progressed())
                    case p.NoticeRaised(message=message):
                        self._emit(events.Noticed(message))
                    case p.ModelLoaded(info=info):
                        self._settle(info)
                        self._emit(events.ModelReady(info))
                    case p.ModelUnloaded():
                        self._settle(self.unloaded_error())
        except TermchatError as error:
            if all(waiter.done() for waiter in self._waiters):
                self._emit(events.Failed(error))
            self._settle(error)

    def _settle(self, outcome: p.ModelInfo | TermchatError) -> None:
        if self.progress is not None:
            self._recovery.note_survived(self.spec.name)
        waiters = [waiter for waiter in self._waiters if not waiter.done()]
        self.progress, self._waiters = None, []
        if isinstance(outcome, TermchatError):
            self.info = self._residence = None
            for waiter in waiters:
                waiter.set_exception(outcome)
        else:
            self.info = outcome
            for waiter in waiters:
                waiter.set_result(outcome)
