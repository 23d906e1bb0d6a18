"""Runs the runtime's coroutines on a thread of their own, for any caller to wait for.

So the API works the same with no event loop, inside a notebook's, and under `await`.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from termchat.core.errors import TermchatError

_T = TypeVar("_T")


def caller_has_a_loop() -> bool:
    """Tell whether to return from a call at once, since the caller may await its result."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class LoopThread:
    """The way from a program's threads to the loop that its model lives on."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = _loop_of(self._process)

    @property
    def forked(self) -> bool:
        return os.getpid() != self._process

    def submit(self, work: Callable[[], Awaitable[_T]]) -> Future[_T]:
        """Call an async function on the loop. Cancelling the future cancels it."""
        if self.forked:
            problem = "This model was loaded in another process, and cannot be used after a fork."
            raise TermchatError("model", f"{problem} Call termchat.load in this process.")

        async def awaited() -> _T:
            return await work()

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop)

    def block_on(self, work: Callable[[], Awaitable[_T]]) -> _T:
        """Wait for an async function. Ctrl+C cancels it."""
        outcome = self.submit(work)
        try:
            return outcome.result()
        finally:
            outcome.cancel()

    async def wait_for(self, work: Callable[[], Awaitable[_T]]) -> _T:
        return await asyncio.wrap_future(self.submit(work))

    def clean_up(self, work: Callable[[], Awaitable[object]]) -> None:
        """Run an async function for a finaliser, which the collector may call on any thread."""
        if not self.forked:
            outcome = self.submit(work)
            if not threading.current_thread().daemon:  # termchat's own would wait for themselves
                outcome.result()

    def call_soon(self, function: Callable[[], object]) -> None:
        if not self.forked:
            self._loop.call_soon_threadsafe(function)

    def call(self, function: Callable[[], _T]) -> _T:
        """Call a plain function that is quick, but has to run on the loop."""

        async def called() -> _T:
            return function()

        return self.block_on(called)


async def cancel_and_wait(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.wait([task])


@cache
def _loop_of(_process: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each process, since a fork copies no thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="runtime", daemon=True).start()
    return loop
