"""Takes measurements in alternation, and reports them as ratios."""

import math
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

_T = TypeVar("_T")
HEADER = "| Work | Subject | termchat | Beside | Its figure | Ratio | Target |\n" + "|---" * 7 + "|"


@dataclass(frozen=True)
class Result:
    work: str
    subject: str
    ours: Sequence[float]
    peer: str
    theirs: Sequence[float]
    """Empty where the peer is absent."""
    unit: str
    target: str = ""
    """Such as `>= 0.95`, `<= 2` or `0.85..1.15`."""
    inverse: bool = False
    """The ratio is theirs over ours: how many times sooner."""

    @property
    def ratio(self) -> float:
        """The median over the rounds, each of which compares figures taken moments apart."""
        pairs = zip(self.ours, cycle(self.theirs))
        ratio = statistics.median(a / b if b else a and math.inf for a, b in pairs)
        return 1 / ratio if self.inverse else ratio

    @property
    def met(self) -> bool:
        if ".." in self.target:
            low, high = map(float, self.target.split(".."))
            return low <= self.ratio <= high
        relation, bound = self.target.split()
        return self.ratio >= float(bound) if relation == ">=" else self.ratio <= float(bound)

    def row(self) -> str:
        theirs, ratio, verdict = "absent", "", ""
        if self.theirs:
            theirs, ratio = (
                self._summary(self.theirs),
                _number(self.ratio) + "× sooner" * self.inverse,
            )
            verdict = self.target and f"{self.target} {'met' if self.met else '**missed**'}"
        cells = (
            self.work,
            self.subject,
            self._summary(self.ours),
            self.peer,
            theirs,
            ratio,
            verdict,
        )
        return "| " + " | ".join(cells) + " |"

    def _summary(self, values: Sequence[float]) -> str:
        spread = f" ({_number(min(values))}–{_number(max(values))})" if len(values) > 1 else ""
        return f"{_number(statistics.median(values))} {self.unit}{spread}"


def alternate(rounds: int, *contenders: Callable[[], _T] | None) -> list[list[_T]]:
    """Each in turn, so that a slow spell of the machine hits all alike. None is an absent peer."""
    results: list[list[_T]] = [[] for _ in contenders]
    for _ in range(rounds):
        for values, contender in zip(results, contenders, strict=True):
            if contender:
                values.append(contender())
    return results


def isolated(function: Callable[..., _T], *arguments: Any, **options: Any) -> Callable[[], _T]:
    """A contender that runs in a new process. Two OpenMP pools in one would slow each other."""

    def run() -> _T:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments, **options).result()

    return run


@contextmanager
def own_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, TERMCHAT_HOME=home):
        yield Path(home)


def column(rounds: Sequence[Sequence[float]], index: int) -> list[float]:
    """One figure from a contender that gives several."""
    return [figures[index] for figures in rounds]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
