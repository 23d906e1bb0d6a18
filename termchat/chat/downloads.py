"""Fetches models while the conversation goes on."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.chat.link import Link
from termchat.chat.updates import DownloadEnded, Observer, StatusChanged
from termchat.core.errors import StoppedError, TermchatError

if TYPE_CHECKING:
    from termchat.models.progress import PullProgress


class Downloads:
    def __init__(
        self, models: Path, link: Link, tell: Observer, arrived: Callable[[str], None]
    ) -> None:
        self._models, self._link, self._tell, self._arrived = models, link, tell, arrived
        self.active: dict[str, PullProgress] = {}
        self._stopping: set[str] = set()

    def toggle(self, reference: str) -> None:
        """Start a download, or pause the one that is running. It resumes where it left off."""
        from termchat.models.pull import PullProgress, pull

        if reference in self.active:
            self._stopping.add(reference)
            return

        def report(progress: PullProgress) -> None:
            self._link.post(lambda: self._advance(reference, progress))

        def fetch() -> str:
            try:
                return pull(reference, self._models, report, lambda: reference in self._stopping)
            except StoppedError:
                return ""

        self._advance(reference, PullProgress("waiting", reference, 0, 0))
        self._link.background(fetch, lambda result: self._end(reference, result))

    def _advance(self, reference: str, progress: "PullProgress") -> None:
        self.active[reference] = progress
        self._tell(StatusChanged())

    def _end(self, reference: str, result: str | TermchatError) -> None:
        del self.active[reference]
        self._stopping.discard(reference)
        if result:
            self._tell(DownloadEnded(reference, result))
        if result and isinstance(result, str):
            self._arrived(result)
        self._tell(StatusChanged())
