"""Lines up the turns of many callers."""

import asyncio
from collections import Counter
from collections.abc import Iterable

from termchat.core.errors import UnavailableError
from termchat.core.loading import LocalModel
from termchat.runtime.events import TurnEvent
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.turn.turn import Turn

QUEUE_LENGTH = 32


class RequestQueue:
    """Lets each model's turns go in order of arrival, as many at once as that model writes.

    Stopping a turn takes it out.
    """

    def __init__(self, capacity: int = QUEUE_LENGTH) -> None:
        self._capacity = capacity
        self._waiting: dict[Turn, asyncio.Event] = {}
        self._running: list[Turn] = []
        self._closed = False

    def add(self, *turns: Turn) -> None:
        """Start the turns of one request, or refuse them all."""
        if self._closed:
            raise _shutting_down()
        full = len(self._waiting) >= self._capacity
        if full and self._next([*self._waiting, turns[0]]) is None:
            problem = f"The queue is full, with {len(self._waiting)} waiting."
            raise UnavailableError("engine", f"{problem} Try again shortly.")
        for turn in turns:
            turn.observers.append(self._advance)
            self._waiting[turn] = asyncio.Event()
            turn.start(after=self._waiting[turn])
        self._advance()

    def close(self) -> None:
        self._closed = True
        for turn in [*self._waiting, *self._running]:
            turn.stop("error", _shutting_down())

    def _advance(self, _: TurnEvent | None = None) -> None:
        """Any event may make room: the first of a turn shows that its model has loaded."""
        self._waiting = {turn: go for turn, go in self._waiting.items() if not turn.ended}
        self._running = [turn for turn in self._running if not turn.ended]
        while turn := self._next(self._waiting):
            self._running.append(turn)
            self._waiting.pop(turn).set()

    def _next(self, waiting: Iterable[Turn]) -> Turn | None:
        running = Counter(turn.model for turn in self._running)
        if any(map(_works_alone, running)):
            return None
        for turn in waiting:
            model = turn.model
            if _works_alone(model):
                return None if running else turn
            if running[model] < model.parallel:
                return turn
        return None


def _works_alone(model: ModelHandle) -> bool:
    """`--parallel 1` asks for one reply at a time, whichever models they are from."""
    return isinstance(model.spec, LocalModel) and model.spec.options.parallel == 1


def _shutting_down() -> UnavailableError:
    return UnavailableError("engine", "The server is shutting down.")
