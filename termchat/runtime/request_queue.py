"""Lines up the turns of many callers."""

from collections import Counter

from termchat.core.errors import UnavailableError
from termchat.core.loading import LocalModel
from termchat.runtime.events import TurnEvent
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.turn import Turn

QUEUE_LENGTH = 32


class RequestQueue:
    """Starts each model's turns in order of arrival, as many at once as that model writes.

    Stopping a turn takes it out.
    """

    def __init__(self, capacity: int = QUEUE_LENGTH) -> None:
        self._capacity = capacity
        self._waiting: list[Turn] = []
        self._running: list[Turn] = []
        self._closed = self._advancing = False

    def add(self, *turns: Turn) -> None:
        """The turns of one request are taken together or refused together."""
        if self._closed:
            raise _shutting_down()
        full = len(self._waiting) >= self._capacity
        if full and self._next([*self._waiting, turns[0]]) is None:
            problem = f"The queue is full, with {len(self._waiting)} waiting."
            raise UnavailableError("engine", f"{problem} Try again shortly.")
        for turn in turns:
            turn.observers.append(self._advance)
        self._waiting += turns
        self._advance()

    def close(self) -> None:
        self._closed = True
        for turn in [*self._waiting, *self._running]:
            turn.stop("error", _shutting_down())

    def _advance(self, _: TurnEvent | None = None) -> None:
        """Any event may make room: the first of a turn shows that its model has loaded."""
        if self._advancing:  # a turn that was just started has ended at once
            return
        self._advancing = True
        while True:
            self._waiting = [turn for turn in self._waiting if not turn.ended]
            self._running = [turn for turn in self._running if not turn.ended]
            if (turn := self._next(self._waiting)) is None:
                break
            self._waiting.remove(turn)
            self._running.append(turn)
            turn.start()
        self._advancing = False

    def _next(self, waiting: list[Turn]) -> Turn | None:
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
