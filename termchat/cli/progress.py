"""Shows the progress of long work on stderr."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from termchat.core.text import one_line
from termchat.models.progress import PullProgress

_BAR_CELLS = 16
_LINE_EVERY_S = 5.0


class ProgressPrinter:
    """Redraws one line on a terminal, and elsewhere prints a plain line now and then."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._stage, self._fraction, self._shown_at = "", 0.0, 0.0
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(_BAR_CELLS),
            TextColumn(
                "{task.fields[figures]}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            console=Console(file=stream),
            transient=True,
            expand=True,
            disable=not stream.isatty(),
        )
        self._task = self._bar.add_task("", figures="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def __call__(self, pull: PullProgress) -> None:
        stage, figures = pull.stage.capitalize(), one_line(pull.describe(), 400)
        self.show(stage, pull.fraction, figures, f"{stage} {one_line(pull.name)}: {figures}")

    def show(self, stage: str, fraction: float, figures: str, line: str) -> None:
        """Draw a bar between `stage` and `figures`, or print `line` where there is no terminal."""
        if self._stream.isatty():
            done = 100 * fraction
            self._bar.update(
                self._task, description=stage, completed=done, figures=figures, refresh=True
            )
        elif self._is_worth_a_line(stage, fraction):
            self._stage, self._fraction, self._shown_at = stage, fraction, time.monotonic()
            print(line, file=self._stream, flush=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar away while something else is printed to the same terminal."""
        self._bar.stop()
        yield
        self._bar.start()

    def _is_worth_a_line(self, stage: str, fraction: float) -> bool:
        overdue = time.monotonic() - self._shown_at >= _LINE_EVERY_S
        return stage != self._stage or self._fraction < fraction == 1 or overdue
