"""Fetches models while the conversation goes on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.errors import StoppedError, TermchatError
from termchat.runtime.pump import EventPump
from termchat.ui.state.updates import DownloadEnded

if TYPE_CHECKING:
    from termchat.models.progress import PullProgress


class Downloads:
    """The pulls that are under way, each on a thread of its own."""

    def __init__(
        self, models: Path, pump: EventPump, ended: Callable[[DownloadEnded], None]
    ) -> None:
        self._models, self._pump, self._ended = models, pump, ended
        self.active: dict[str, PullProgress] = {}
        self._stopping: set[str] = set()

    def toggle(self, reference: str) -> None:
        """Start a download, or pause the one that is running. It resumes where it left off."""
        from termchat.models.progress import PullProgress
        from termchat.runtime.pull import pull

        if reference in self.active:
            self._stopping.add(reference)  # which a stalled connection may be slow to notice
            self.active[reference] = replace(self.active[reference], stage="pausing", speed=0)
            return

        def report(progress: PullProgress) -> None:
            self._pump.post(lambda: self._advance(reference, progress))

        def fetch() -> str:
            try:
                return pull(reference, self._models, report, lambda: reference in self._stopping)
            except StoppedError:
                return ""

        self.active[reference] = PullProgress("waiting", reference, 0, 0)
        self._pump.background(fetch, lambda result: self._end(reference, result))

    def _advance(self, reference: str, progress: "PullProgress") -> None:
        if reference not in self._stopping:
            self.active[reference] = progress

    def _end(self, reference: str, result: str | TermchatError) -> None:
        del self.active[reference]
        self._stopping.discard(reference)
        if result:
            self._ended(DownloadEnded(reference, result))
