"""Lines up the turns of many callers."""

from collections import deque

from termchat.core.errors import UnavailableError
from termchat.runtime.events import TurnEnded, TurnEvent
from termchat.runtime.turn import Turn

QUEUE_LENGTH = 32


class RequestQueue:
    """Starts turns one at a time, in the order of their arrival. Stopping one takes it out."""

    def __init__(self, capacity: int = QUEUE_LENGTH) -> None:
        self._capacity = capacity
        self._waiting: deque[Turn] = deque()
        self._running: Turn | None = None
        self._closed = False

    def add(self, turn: Turn) -> None:
        if self._closed:
            raise _shutting_down()
        if self._running and len(self._waiting) >= self._capacity:
            problem = f"The queue is full, with {self._capacity} waiting."
            raise UnavailableError("engine", f"{problem} Try again shortly.")
        turn.observers.append(self._on_event)
        self._waiting.append(turn)
        self._advance()

    def close(self) -> None:
        self._closed = True
        for turn in filter(None, [*self._waiting, self._running]):
            turn.stop("error", _shutting_down())

    def _on_event(self, event: TurnEvent) -> None:
        if isinstance(event, TurnEnded):
            self._waiting = deque(turn for turn in self._waiting if not turn.ended)
            self._advance()

    def _advance(self) -> None:
        if self._running is None or self._running.ended:
            self._running = self._waiting.popleft() if self._waiting else None
            if self._running:
                self._running.start()


def _shutting_down() -> UnavailableError:
    return UnavailableError("engine", "The server is shutting down.")
