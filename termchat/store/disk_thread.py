"""Keeps locks, syncs and large writes off the thread that draws the screen."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from termchat.core.errors import TermchatError
from termchat.store.locking import shorten_waits

_T = TypeVar("_T")


class DiskThread:
    """Does one piece of work at a time, in the order given.

    Until `start`, each is done at once on the caller's thread, which suits a front that may block.
    """

    def __init__(self) -> None:
        self._executor: ThreadPoolExecutor | None = None
        self._post: Callable[[Callable[[], object]], object] = lambda call: None
        self._jobs: deque[tuple[Future[Any], Callable[[Any], object]]] = deque()

    @property
    def idle(self) -> bool:
        return not self._jobs

    def start(self, post: Callable[[Callable[[], object]], object]) -> None:
        """`post` has a call made on the front's thread."""
        self._executor, self._post = ThreadPoolExecutor(1, "disk", shorten_waits), post

    def submit(self, work: Callable[[], _T], done: Callable[[_T | TermchatError], object]) -> None:
        """`done` gets the result or the error, on the front's thread."""
        if self._executor is None:
            done(_outcome(work))
            return
        future = self._executor.submit(_outcome, work)
        self._jobs.append((future, done))
        future.add_done_callback(lambda _: self._post(self._report))

    def stop(self) -> None:
        """Wait for all the work, and for any that it leads to."""
        while self._jobs:
            self._report_oldest()
        if self._executor:
            self._executor.shutdown()
            self._executor = None

    def _report(self) -> None:
        if self._jobs and self._jobs[0][0].done():
            self._report_oldest()

    def _report_oldest(self) -> None:
        future, done = self._jobs.popleft()
        done(future.result())


def _outcome(work: Callable[[], _T]) -> _T | TermchatError:
    try:
        return work()
    except TermchatError as error:
        return error
