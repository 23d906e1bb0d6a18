"""Shows a pull's progress on stderr."""

import time
from typing import Self, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from termchat.core.text import one_line
from termchat.models.progress import PullProgress

_BAR_CELLS = 16
_LINE_EVERY_S = 5.0


class ProgressPrinter:
    """One line that is redrawn on a terminal; elsewhere, a plain line now and then."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: PullProgress | None = None
        self._shown_at = 0.0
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

    def __call__(self, progress: PullProgress) -> None:
        stage, figures = progress.stage.capitalize(), one_line(progress.describe(), 400)
        if self._stream.isatty():
            done = 100 * progress.fraction
            self._bar.update(
                self._task, description=stage, completed=done, figures=figures, refresh=True
            )
        elif self._is_news(progress):
            self._shown, self._shown_at = progress, time.monotonic()
            print(f"{stage} {one_line(progress.name)}: {figures}", file=self._stream, flush=True)

    def _is_news(self, progress: PullProgress) -> bool:
        shown = self._shown
        if shown is None or shown.stage != progress.stage:
            return True
        finished = shown.done < progress.done == progress.total
        return finished or time.monotonic() - self._shown_at >= _LINE_EVERY_S
