"""A reply as a program sees it: to iterate over or wait for, with or without `await`."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from termchat.api.loop import LoopThread, caller_has_a_loop, cancel_and_wait
from termchat.core.answer import Answer
from termchat.tools.tool import StopSignal

_Condition = Callable[[], object]


class _FunctionCall:
    """A call of one of the program's functions, for whoever waits for a reply to make."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.outcome: Future[object] = Future()

    def make(self) -> None:
        """Call it. A coroutine is left to the tool's thread if this blocks a running loop."""
        with self._reporting():
            value = self._function()
            if inspect.iscoroutine(value) and not caller_has_a_loop():
                value = asyncio.run(value)
            self.outcome.set_result(value)

    async def make_and_await(self) -> None:
        with self._reporting():
            value = self._function()
            self.outcome.set_result(await value if inspect.isawaitable(value) else value)

    def abandon(self) -> None:
        """Fail it unless it has ended, so that no reply waits for it for ever."""
        with suppress(InvalidStateError):
            self.outcome.set_exception(RuntimeError("The call was interrupted."))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            with suppress(InvalidStateError):  # its reply was stopped meanwhile
                self.outcome.set_exception(error)


class Mailbox:
    """Wakes whoever waits for a chat's replies, and hands them the calls of their functions."""

    def __init__(self, thread: LoopThread) -> None:
        self.thread = thread
        self._changed, self._calls = asyncio.Event(), deque[_FunctionCall]()

    def wake(self, *_: object) -> None:
        self._changed.set()

    def call_function(self, function: Callable[[], object], stop: StopSignal) -> object:
        """Have a waiter make a call, and block the tool's thread until it has."""
        self._calls.append(call := _FunctionCall(function))
        self.thread.call(self.wake)
        with stop.calling(call.outcome.cancel):
            return call.outcome.result()

    def take_call(self) -> _FunctionCall | None:
        try:
            call = self._calls.popleft()
        except IndexError:
            return None
        return None if call.outcome.cancelled() else call

    async def wait(self, *conditions: _Condition) -> None:
        """Return once any condition holds, or there is a call to take."""
        while not (self._calls or any(holds() for holds in conditions)):
            self._changed.clear()
            await self._changed.wait()


class Reply:
    """A reply that is being written. Iterate over it for its text, or wait for its `Answer`.

    `for` and `answer()` block; `async for` and `await` do the same without blocking.
    """

    def __init__(
        self, task: asyncio.Task[Answer], pieces: deque[str], mailbox: Mailbox, owner: object
    ) -> None:
        self._task, self._pieces, self._mailbox, self._owner = task, pieces, mailbox, owner
        self._thread = mailbox.thread

    def __iter__(self) -> Iterator[str]:
        """Yield the answer's text, piece by piece. Leaving the loop early stops the reply."""
        try:
            while self._block(lambda: self._pieces):
                yield self._pieces.popleft()
        except GeneratorExit:
            if self._under_way:
                self._thread.clean_up(partial(cancel_and_wait, self._task))
            raise
        self._result()

    async def __aiter__(self) -> AsyncIterator[str]:
        try:
            while await self._wait(lambda: self._pieces):
                yield self._pieces.popleft()
        finally:
            await self._stop()
        self._result()

    def __await__(self) -> Generator[Any, None, Answer]:
        yield from self._wait().__await__()
        return self._result()

    def answer(self) -> Answer:
        """Wait for the end. Raises `TermchatError` if the reply failed, or could not be saved."""
        self._block()
        return self._result()

    def stop(self) -> None:
        """End the reply. What has been written of it is kept."""
        if self._under_way:
            self._thread.block_on(partial(cancel_and_wait, self._task))

    async def _stop(self) -> None:
        if self._under_way:
            await self._thread.wait_for(partial(cancel_and_wait, self._task))

    @property
    def _under_way(self) -> bool:
        return not (self._task.done() or self._thread.forked)

    def _result(self) -> Answer:
        answer = self._task.result()
        if answer.error:
            raise answer.error
        return answer

    def _block(self, until: _Condition = lambda: False) -> bool:
        """Make the calls that come up until a condition holds, or else the reply ends.

        Return whether it holds. Ctrl+C stops the reply.
        """
        call = None
        try:
            while not (until() or self._task.done()):
                self._thread.block_on(partial(self._mailbox.wait, until, self._task.done))
                if call := self._mailbox.take_call():
                    call.make()
        except BaseException:
            self.stop()
            raise
        finally:
            if call:
                call.abandon()
        return bool(until())

    async def _wait(self, until: _Condition = lambda: False) -> bool:
        """Do as `_block` does, without blocking. Cancelling the caller stops the reply."""
        call = None
        try:
            while not (until() or self._task.done()):
                await self._thread.wait_for(partial(self._mailbox.wait, until, self._task.done))
                if call := self._mailbox.take_call():
                    await call.make_and_await()
        except asyncio.CancelledError:
            await self._stop()
            raise
        finally:
            if call:
                call.abandon()
        return bool(until())
