"""Carries what happens on other threads to the controller's own."""

import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from termchat.core.errors import TermchatError
from termchat.core.protocol import Cancel, Command, Engine, Event, Listener, TokenGenerated

_T = TypeVar("_T")
log = logging.getLogger(__name__)


class Link:
    """Everything is delivered inside `pump`, so the controller needs no locks."""

    def __init__(self, start_engine: Callable[[Listener], Engine]) -> None:
        self._inbox: queue.SimpleQueue[Event | Callable[[], None]] = queue.SimpleQueue()
        self._handlers: dict[int, Listener] = {}
        self._ids = itertools.count(1)
        self._woken = False
        self._next_frame = 0.0
        self.frame_s = 1 / 20
        """How often a reply is delivered. On a CPU, each waking is taken from the model."""
        self.wake: Callable[[], object] = lambda: None
        """Called from any thread, at most once between two calls of `pump`."""
        self.engine = start_engine(self.post)

    @property
    def rest_s(self) -> float:
        """How long to put off the next `pump`. A reply's first token is never kept waiting."""
        return max(0.0, self._next_frame - time.monotonic())

    def request(self, make: Callable[[int], Command], handler: Listener) -> int:
        """Submit a command. Its events go to `handler` until `forget` is called."""
        request = next(self._ids)
        self._handlers[request] = handler
        self.engine.submit(make(request))
        return request

    def cancel(self, request: int) -> None:
        self.engine.submit(Cancel(request))

    def forget(self, request: int) -> None:
        self._handlers.pop(request, None)

    def background(
        self, work: Callable[[], _T], done: Callable[[_T | TermchatError], None]
    ) -> None:
        """Do slow work on a thread of its own, and hand its result or its error to `done`."""

        def run() -> None:
            result: _T | TermchatError
            try:
                result = work()
            except TermchatError as error:
                result = error
            except Exception as error:
                log.exception("Background work failed")
                result = TermchatError("engine", f"Unexpected failure ({error!r}); see the log.")
            self.post(lambda: done(result))

        threading.Thread(target=run, daemon=True).start()

    def post(self, item: Event | Callable[[], None]) -> None:
        self._inbox.put(item)
        if not self._woken:
            self._woken = True
            self.wake()

    def pump(self, wait_s: float = 0) -> None:
        """Deliver all that has arrived, waiting up to `wait_s` for the first."""
        self._woken = False
        with suppress(queue.Empty):
            item = self._inbox.get(wait_s > 0, wait_s)
            while True:
                if callable(item):
                    item()
                elif handler := self._handlers.get(item.id):
                    handler(item)
                    streaming = isinstance(item, TokenGenerated)
                    self._next_frame = time.monotonic() + self.frame_s * streaming
                item = self._inbox.get_nowait()
