"""Carries what happens on other threads to the front's own."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from termchat.core.errors import TermchatError

TICK_S = 0.5
_T = TypeVar("_T")
Call = Callable[[], object]
log = logging.getLogger(__name__)


class EventPump:
    """A queue of calls, all made on the front's thread, so that the runtime needs no locks.

    A front either blocks in `run_until`, or has `run` as a task on its event loop.
    """

    def __init__(self) -> None:
        self.frame_s = 1 / 20
        """How often calls that are not urgent are made. On a CPU, each waking slows the model."""
        self.on_frame: Call = lambda: None
        """Called after each delivery."""
        self.on_tick: Call = lambda: None
        """Called every `TICK_S`."""
        self._inbox: queue.SimpleQueue[Call] = queue.SimpleQueue()
        self._deferred: dict[Call, None] = {}
        self._urgent = threading.Event()
        self._wake: Call = lambda: None
        self._woken = False
        self._delivered_at = self._ticked_at = time.monotonic()

    def post(self, call: Call, *, urgent: bool = True) -> None:
        """Safe from any thread."""
        self._inbox.put(call)
        if urgent:
            self._urgent.set()
        if urgent or not self._woken:
            self._woken = True
            self._wake()

    def defer(self, call: Call) -> None:
        """Make a call once, at the end of the delivery that is under way."""
        self._deferred[call] = None

    def background(
        self, work: Callable[[], _T], done: Callable[[_T | TermchatError], object]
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

    @property
    def rest_s(self) -> float:
        """How long the next delivery may be put off."""
        due = 0 if self._urgent.is_set() else self._delivered_at + self.frame_s
        return max(0.0, due - time.monotonic())

    def deliver(self, wait_s: float = 0) -> None:
        """Make all the calls that have arrived, waiting up to `wait_s` for the first."""
        with suppress(queue.Empty):
            self._woken = False
            self._urgent.clear()
            self._inbox.get(wait_s > 0, wait_s)()
            while True:
                self._inbox.get_nowait()()
        while self._deferred:
            self._deferred.popitem()[0]()
        self._delivered_at = time.monotonic()
        self.on_frame()

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            self._urgent.wait(self.rest_s)
            self.deliver(self._tick())

    async def run(self) -> None:
        """Deliver until the task is cancelled."""
        import asyncio

        loop, due = asyncio.get_running_loop(), asyncio.Event()
        timer = loop.call_later(0, due.set)

        def wake_in(seconds: float) -> None:
            """There is one timer. A tick that had its own would add frames."""
            nonlocal timer
            timer.cancel()
            timer = loop.call_later(seconds, due.set)
            if not seconds:
                due.set()

        self._wake = lambda: loop.call_soon_threadsafe(lambda: wake_in(self.rest_s))
        try:
            while True:
                await due.wait()
                due.clear()
                wake_in(self._tick())
                self.deliver()
        finally:
            self._wake = lambda: None
            timer.cancel()

    def _tick(self) -> float:
        """Tick if it is time. Returns the seconds until the next."""
        if time.monotonic() - self._ticked_at >= TICK_S:
            self._ticked_at = time.monotonic()
            self.on_tick()
        return max(0.0, self._ticked_at + TICK_S - time.monotonic())
