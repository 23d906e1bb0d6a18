"""Compares decoding speeds more finely than a shared machine's drift would allow.

The contenders run in processes of their own, and take turns every few tokens.
"""

import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from benchmarks.measure import PROCESSES

_TOKENS_PER_TURN = 50


class Pace:
    """Is told of each token. Its clock stands still while the others have their turns."""

    def __init__(self, hand_over: Callable[[], object] = lambda: None) -> None:
        self.hand_over = hand_over
        self._count = 0
        self._spent = self._last = 0.0

    @property
    def tokens_per_s(self) -> float:
        return (self._count - 1) / self._spent

    def token(self) -> None:
        if self._count:
            self._spent += time.perf_counter() - self._last
        if self._count % _TOKENS_PER_TURN == 0:
            self.hand_over()
        self._count += 1
        self._last = time.perf_counter()


def relay(*contenders: Callable[[Pace], float]) -> list[float]:
    running, results = {}, {}
    for number, contender in enumerate(contenders):
        running[number], theirs = PROCESSES.Pipe()
        PROCESSES.Process(target=_contend, args=(contender, theirs), daemon=True).start()
        theirs.close()
    while running:
        for number, pipe in list(running.items()):
            pipe.send(None)
            if (result := pipe.recv()) is not None:
                results[number] = result
                del running[number]
    return [results[number] for number in sorted(results)]


def _contend(contender: Callable[[Pace], float], pipe: Connection) -> None:
    def hand_over() -> None:
        pipe.send(None)
        pipe.recv()

    pipe.recv()
    pipe.send(contender(Pace(hand_over)))
