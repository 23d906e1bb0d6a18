"""Downloads models while the conversation goes on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.errors import StoppedError
from termchat.runtime.tasks import Reporter, in_thread

if TYPE_CHECKING:
    from termchat.models.progress import PullProgress


class Downloads:
    """The pulls that are under way, by the reference that each was given."""

    def __init__(self, folder: Path, changed: Callable[[], object]) -> None:
        self._folder, self._changed = folder, changed
        self.active: dict[str, PullProgress] = {}
        self._reporters: dict[str, Reporter[PullProgress]] = {}

    async def pull(self, reference: str) -> str | None:
        """Return the model's name, or None if it was paused. It resumes where it left off."""
        from termchat.models.progress import PullProgress
        from termchat.runtime.pull import pull

        def advance(progress: PullProgress) -> None:
            self.active[reference] = progress
            self._changed()

        advance(PullProgress("waiting", reference, 0, 0))
        try:
            with Reporter(advance) as report:
                self._reporters[reference] = report
                return await in_thread(
                    pull, reference, self._folder, report, lambda: report.stopped
                )
        except StoppedError:
            return None
        finally:
            del self.active[reference], self._reporters[reference]

    def pause(self, reference: str) -> None:
        self._reporters[reference].stopped = True  # a stalled connection may be slow to notice
        self.active[reference] = replace(self.active[reference], stage="pausing", speed=0)
