"""Takes measurements in alternation, and reports them as ratios.

A benchmark is a function without arguments that yields `Result`s, and `__main__.py` lists it. A
target that is missed fails the run, as does one whose peer or data is absent.

The suite runs each benchmark once, through `python -m benchmarks.tiny`, which supplies stand-ins
for the models and data sets. There `alternate` takes one round, and nothing is judged. Write each
large size as `sized(full, tiny)`, as in `questions[: sized(100, 1)]`, and check with `require` what
holds only for a real model or at full size. A tiny run should take about a second.
"""

import math
import multiprocessing
import os
import resource
import statistics
import sys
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
TINY = bool(os.environ.get("TERMCHAT_TINY"))
# A fork has nothing to import, but its memory is not that of a new process.
PROCESSES = (
    multiprocessing.get_context("forkserver") if TINY else multiprocessing.get_context("spawn")
)
PROCESSES.set_forkserver_preload(["benchmarks.__main__"])
MET, MISSED, NOT_JUDGED = "met", "missed", "not judged"
HEADER = "| Work | Subject | termchat | Beside | Its figure | Ratio | Target |\n" + "|---" * 7 + "|"


@dataclass(frozen=True)
class Result:
    work: str
    subject: str
    ours: Sequence[float]
    peer: str
    theirs: Sequence[float]
    """Empty where the peer is absent. Without its data, `ours` is empty too."""
    unit: str
    target: str = ""
    """Such as `>= 0.95`, `<= 2` or `0.85..1.15`."""
    inverse: bool = False
    """The ratio is theirs over ours: how many times sooner."""

    @property
    def ratio(self) -> float:
        """The median over the rounds, each of which compares figures taken moments apart."""
        pairs = zip(self.ours, cycle(self.theirs))
        ratio = statistics.median(_quotient(a, b) for a, b in pairs)
        return _quotient(1, ratio) if self.inverse else ratio

    @property
    def verdict(self) -> str:
        """Empty if there is no target."""
        if not self.target:
            return ""
        if TINY or not (self.ours and self.theirs):
            return NOT_JUDGED
        return MET if self._within_target() else MISSED

    def row(self) -> str:
        ours, theirs = self._summary(self.ours), self._summary(self.theirs)
        ratio = _number(self.ratio) + "× sooner" * self.inverse if self.ours and self.theirs else ""
        verdict = self.verdict if self.verdict in ("", MET) else f"**{self.verdict}**"
        target = f"{self.target} {verdict}".strip()
        cells = (self.work, self.subject, ours, self.peer, theirs, ratio, target)
        return f"| {' | '.join(cells)} |"

    def _within_target(self) -> bool:
        if ".." in self.target:
            low, high = map(float, self.target.split(".."))
            return low <= self.ratio <= high
        relation, bound = self.target.split()
        return {">=": self.ratio >= float(bound), "<=": self.ratio <= float(bound)}[relation]

    def _summary(self, values: Sequence[float]) -> str:
        if not values:
            return "absent"
        spread = f" ({_number(min(values))}–{_number(max(values))})" if len(values) > 1 else ""
        return f"{_number(statistics.median(values))} {self.unit}{spread}"


def sized(full: _T, tiny: _T) -> _T:
    return tiny if TINY else full


def require(condition: object, failure: str) -> None:
    """Refuse a measurement that did not measure what its row says."""
    if not (condition or TINY):
        raise RuntimeError(failure)


def alternate(rounds: int, *contenders: Callable[[], _T] | None) -> list[list[_T]]:
    """Each in turn, so that a slow spell of the machine hits all alike. None is an absent peer."""
    results: list[list[_T]] = [[] for _ in contenders]
    for _ in range(sized(rounds, 1)):
        for values, contender in zip(results, contenders, strict=True):
            if contender:
                values.append(contender())
    return results


def isolated(function: Callable[..., _T], *arguments: Any, **options: Any) -> Callable[[], _T]:
    """A contender that runs in a new process. Two OpenMP pools in one would slow each other."""

    def run() -> _T:
        with ProcessPoolExecutor(1, PROCESSES) as pool:
            return pool.submit(function, *arguments, **options).result()

    return run


@contextmanager
def own_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, TERMCHAT_HOME=home):
        yield Path(home)


def peak_memory() -> float:
    """The most that this process has held, in MB."""
    if sys.platform == "linux":  # where getrusage would include the parent's peak
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def column(rounds: Sequence[Sequence[float]], index: int) -> list[float]:
    """One figure from a contender that gives several."""
    return [figures[index] for figures in rounds]


def _quotient(a: float, b: float) -> float:
    return a / b if b else a and math.inf


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
