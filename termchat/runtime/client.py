"""Submits commands to an engine, and hands each one's events to whoever asked."""

import itertools
import time
from collections.abc import Callable
from typing import TypeVar

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.runtime.pump import EventPump

StartEngine = Callable[[p.Listener], p.Engine]
_Result = TypeVar("_Result")
_LAST_EVENTS = (
    p.ModelUnloaded
    | p.ReplyFinished
    | p.ReplyScored
    | p.PromptRendered
    | p.PromptsMeasured
    | p.Embedded
    | p.Tokenized
    | p.RequestFailed
)


class EngineClient:
    """Gives each request an id. Its events are handled on the pump's thread."""

    def __init__(self, pump: EventPump, start_engine: StartEngine) -> None:
        self.pump = pump
        self._handlers: dict[int, p.Listener] = {}
        self._streaming: set[int] = set()
        self._unanswered: set[int] = set()
        self._heard_at = 0.0
        self._ids = itertools.count(1)
        self._closed = False
        self._engine = start_engine(self._receive)

    @property
    def silent_s(self) -> float:
        """For how long the engine has had work, even abandoned work, and reported nothing."""
        return time.monotonic() - self._heard_at if self._unanswered else 0.0

    def request(self, make: Callable[[int], p.Command], handler: p.Listener) -> int:
        request = next(self._ids)
        self._handlers[request] = handler
        if self._closed:
            self._refuse(request)
        else:
            if not isinstance(command := make(request), p.Prepare):  # which has no last event
                self._heard_at = time.monotonic() - self.silent_s
                self._unanswered.add(request)
            self._engine.submit(command)
        return request

    def wait_for(self, make: Callable[[int], p.Command], kind: type[_Result]) -> _Result:
        """For a front that may block. Ctrl+C stops the work."""
        events: list[p.Event] = []
        request = self.request(make, events.append)
        try:
            self.pump.run_until(lambda: events and isinstance(events[-1], (kind, p.RequestFailed)))
        finally:
            self.abandon(request)
        if isinstance(last := events[-1], p.RequestFailed):
            raise last.error
        assert isinstance(last, kind)
        return last

    def submit(self, command: p.Cancel | p.Retune | p.Unload) -> None:
        """For a command that needs no answer."""
        self._engine.submit(command)

    def abandon(self, request: int) -> None:
        """Cancel a request, and hear no more of it."""
        if self._handlers.pop(request, None):
            self._engine.submit(p.Cancel(request))

    def close(self) -> None:
        """End every request, and deliver its last events."""
        self._closed = True
        self._engine.close()
        for request in self._handlers:
            self._refuse(request)
        self.pump.deliver()

    def _refuse(self, request: int) -> None:
        error = TermchatError("model", "The model has been closed. Load it again.")
        self._receive(p.RequestFailed(request, error))

    def _receive(self, event: p.Event) -> None:
        """On the engine's thread. Tokens travel in frames, except a reply's first."""
        self._heard_at = time.monotonic()
        if isinstance(event, _LAST_EVENTS | p.ModelLoaded):
            self._unanswered.discard(event.id)
        token = isinstance(event, p.TokenGenerated)
        self.pump.post(
            lambda: self._handle(event), urgent=not (token and event.id in self._streaming)
        )
        (self._streaming.add if token else self._streaming.discard)(event.id)

    def _handle(self, event: p.Event) -> None:
        if handler := self._handlers.get(event.id):
            if isinstance(event, _LAST_EVENTS):
                del self._handlers[event.id]
            handler(event)
