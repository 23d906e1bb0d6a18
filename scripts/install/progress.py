"""Shows how far a step of the installation has come, from the output of pip and CMake."""

import re
import shutil
import sys
import time

_NINJA = re.compile(r"\s*\[(\d+)/([1-9]\d*)\] ")
_MAKE = re.compile(r"\s*\[ *(\d+)%\] ")
_PACKAGE = re.compile(r"Collecting ([\w.-]+)")
_LARGE_DOWNLOAD = re.compile(r"\s*Downloading \S+ \((\d{2,}\.\d MB)\)")
_BAR_CELLS = 24


def share_built(line: str) -> float | None:
    if found := _NINJA.match(line):
        return int(found[1]) / int(found[2])
    return int(found[1]) / 100 if (found := _MAKE.match(line)) else None


class StepProgress:
    """One line that is redrawn on a terminal. Elsewhere, a line for each tenth of a build."""

    def __init__(self, title: str) -> None:
        self._title, self._detail, self._tenths = title, "", 0
        self._started, self._live = time.monotonic(), sys.stdout.isatty()
        if not self._live:
            print(title, flush=True)

    def note(self, line: str) -> None:
        if (share := share_built(line)) is not None:
            self._detail = f"[{'#' * int(share * _BAR_CELLS):.<{_BAR_CELLS}}] {share:4.0%}"
            if not self._live and int(share * 10) > self._tenths:
                self._tenths = int(share * 10)
                print(f"  {self._detail}", flush=True)
        elif found := _PACKAGE.match(line) or _LARGE_DOWNLOAD.match(line):
            self._detail = found[1]
        elif line.startswith("Installing collected"):
            self._detail = "unpacking"

    def draw(self, end: str = "") -> None:
        if self._live:
            minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
            text = f"{minutes:2}:{seconds:02}  {self._title}  {self._detail}"
            print(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K", end=end, flush=True)

    def finish(self) -> None:
        self._detail = ""
        self.draw(end="\n")
