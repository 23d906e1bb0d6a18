"""The runtime's few helpers over asyncio, for background tasks and blocking work."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, Self, TypeVar

from termchat.core.errors import StoppedError, TermchatError, as_termchat_error
from termchat.store.locking import shorten_waits

TICK_S = 0.5
"""How often a front looks whether something needs saving."""
_T = TypeVar("_T")
_OnDone = Callable[[TermchatError | None], object]


async def in_thread(work: Callable[..., _T], *arguments: object) -> _T:
    """Like `asyncio.to_thread`, but work that is stuck or abandoned cannot hold up the exit."""
    outcome: Future[_T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="job", daemon=True).start()
    except RuntimeError:  # Python 3.12.0 to 3.12.2 start no thread at exit, when models are closed
        run()
    return await asyncio.wrap_future(outcome)


def until_next(period_s: float) -> float:
    """Return the seconds to the clock's next multiple of a period.

    Frames and ticks that are timed so fall together. On a CPU, each waking slows the model.
    """
    return period_s - asyncio.get_running_loop().time() % period_s


def cancel_soon(task: asyncio.Task[Any]) -> None:
    """Cancel a task after its next step: one cancelled before its first skips its `finally`."""
    task.get_loop().call_soon(task.cancel)


class Reporter(Generic[_T]):
    """Passes a thread's progress to the event loop. Leaving its `with` block stops the thread."""

    def __init__(self, on_progress: Callable[[_T], object]) -> None:
        self._on_progress, self._loop = on_progress, asyncio.get_running_loop()
        self.stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped = True

    def __call__(self, progress: _T) -> None:
        self.check()
        self._loop.call_soon_threadsafe(lambda: self.stopped or self._on_progress(progress))

    def check(self) -> None:
        if self.stopped:
            raise StoppedError


class Tasks:
    """Holds background tasks until they end. One that fails is reported, and ends no other."""

    def __init__(self, on_done: _OnDone = lambda _: None) -> None:
        self._on_done = on_done
        self.running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        (task := self._hold(work)).add_done_callback(self._report)
        return task

    async def finish(self) -> None:
        """Wait for all the tasks, and for any that they start."""
        while self.running:
            await asyncio.wait(self.running)

    async def cancel(self) -> None:
        while self.running:
            for task in self.running:
                cancel_soon(task)
            await asyncio.wait(self.running)

    def _hold(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        task = asyncio.Task(work)  # `create_task` would run it at once under Textual's factory
        self.running.add(task)
        task.add_done_callback(self.running.remove)
        return task

    def _report(self, task: asyncio.Task[Any]) -> None:
        error = None if task.cancelled() else task.exception()
        self._on_done(as_termchat_error(error) if error else None)


class TaskSlot:
    """A place for one background task. Starting another cancels the one before."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._task: asyncio.Task[Any] | None = None

    @property
    def running(self) -> bool:
        return self._task is not None and not self._task.done()

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        self.cancel()
        self._task = task = self._tasks.start(work)
        return task

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    async def end(self) -> None:
        """Cancel the task, and wait until it has let go of what it holds."""
        if task := self._task:
            self.cancel()
            await asyncio.wait([task])


class Writes(Tasks):
    """The writes to disk that are under way. They keep their order, and outlast their callers."""

    def __init__(self, on_done: _OnDone = lambda _: None, *, patient: bool) -> None:
        """Unless `patient`, a write soon gives up on a folder that another termchat has locked."""
        super().__init__(on_done)
        self._patient, self._lock = patient, asyncio.Lock()

    def submit(self, write: Callable[[], _T]) -> asyncio.Future[_T]:
        """Queue a blocking write behind those that were submitted before it."""

        def run() -> _T:
            if not self._patient:
                shorten_waits()
            return write()

        async def in_order() -> _T:
            async with self._lock:
                return await in_thread(run)

        return self.protect(in_order())

    def protect(self, work: Coroutine[Any, Any, _T]) -> asyncio.Future[_T]:
        """Run a coroutine to its end, even if its caller, who gets any error, is cancelled."""
        return asyncio.shield(self._hold(work))
