"""Shows a pull's progress on stderr."""

import shutil
import time
from typing import Self, TextIO

from termchat.core.text import one_line
from termchat.models.progress import PullProgress

_BAR_CELLS = 16
_LINE_EVERY_S = 5.0


class ProgressPrinter:
    """One line that is redrawn on a terminal; elsewhere, a plain line now and then."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._redraws = stream.isatty()
        self._shown: PullProgress | None = None
        self._shown_at = 0.0
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._write("\r" + " " * self._width + "\r")

    def __call__(self, progress: PullProgress) -> None:
        if self._redraws:
            self._redraw(progress)
        elif self._is_news(progress):
            self._shown, self._shown_at = progress, time.monotonic()
            line = f"{progress.stage.capitalize()} {progress.name}: {progress.describe()}"
            self._write(one_line(line, 400) + "\n")

    def _is_news(self, progress: PullProgress) -> bool:
        shown = self._shown
        if shown is None or shown.stage != progress.stage:
            return True
        finished = shown.done < progress.done == progress.total
        return finished or time.monotonic() - self._shown_at >= _LINE_EVERY_S

    def _redraw(self, progress: PullProgress) -> None:
        filled = int(progress.fraction * _BAR_CELLS)
        bar = "▰" * filled + "▱" * (_BAR_CELLS - filled)
        # A line that reached the last column would wrap, and could not be drawn over.
        columns = max(shutil.get_terminal_size().columns - 1, 2)
        line = one_line(f"{progress.stage.capitalize()} {bar} {progress.describe()}", columns)
        self._write("\r" + line.ljust(min(self._width, columns)))
        self._width = len(line)

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
