"""Measures how far a pull has come."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from termchat.core.errors import StoppedError
from termchat.core.text import byte_size

_REPORT_EVERY_S = 0.1
_SPEED_WINDOW_S = 5.0


@dataclass(frozen=True)
class PullProgress:
    """One report on a running download or import."""

    stage: str
    """`waiting`, `verifying`, `downloading`, `retrying` or `importing`."""
    name: str
    """The model's name."""
    done: int
    total: int
    speed: float = 0.0
    """Recent bytes per second; 0 until known."""
    note: str = ""
    """Why it is waiting or retrying."""

    @property
    def fraction(self) -> float:
        return min(self.done / self.total, 1.0) if self.total else 0.0

    def describe(self) -> str:
        """Word the figures, as in `120 MB of 2.7 GB · 12 MB/s · 4 min left`."""
        parts = [f"{byte_size(self.done)} of {byte_size(self.total)}"] if self.total else []
        if self.speed and self.done < self.total:
            left = _duration((self.total - self.done) / self.speed)
            parts += [f"{byte_size(self.speed)}/s", f"{left} left"]
        return " · ".join(filter(None, [*parts, self.note]))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class ProgressReporter:
    """Reports progress at a pace that a screen can follow. Each report is a chance to stop."""

    def __init__(
        self, name: str, report: Callable[[PullProgress], None], stopped: Callable[[], bool]
    ) -> None:
        self.name = name
        self._report = report
        self._stopped = stopped
        self._stage = ""
        self._done = self._total = 0
        self._samples: deque[tuple[float, int]] = deque()

    def expect(self, total: int) -> None:
        self._stage, self._done, self._total = "", 0, total

    def update(self, stage: str, done: int) -> None:
        self.check()
        now = time.monotonic()
        if stage != self._stage or done < self._done:
            self._samples.clear()
        self._stage, self._done = stage, done
        if self._samples and now - self._samples[-1][0] < _REPORT_EVERY_S and done < self._total:
            return
        self._samples.append((now, done))
        while len(self._samples) > 2 and now - self._samples[0][0] > _SPEED_WINDOW_S:
            self._samples.popleft()
        then, before = self._samples[0]
        speed = (done - before) / (now - then) if now > then else 0.0
        self._report(PullProgress(stage, self.name, done, self._total, speed))

    def pause(self, stage: str, note: str, seconds: float) -> None:
        self._stage = stage
        self._report(PullProgress(stage, self.name, self._done, self._total, note=note))
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.check()
            time.sleep(min(left, _REPORT_EVERY_S))

    def check(self) -> None:
        if self._stopped():
            raise StoppedError
