"""What the scheduler needs to know of any work on a model."""

from collections.abc import Iterable

from termchat.core.jobs import Job
from termchat.core.protocol import Event
from termchat.engine.batching import Draft
from termchat.engine.logits import Logits
from termchat.engine.units import Unit


class Task:
    """Wants a sequence to hold its `units`. Given the logits that follow, it adds more or ends."""

    reserve = 0
    """The cells that it expects to need beyond its units."""
    reuse = True
    """Whether it may start from what has been computed before."""
    repeatable = False
    """Whether its batches must have the same shapes each time, whatever they are found to cost."""
    optional = False
    """Nobody waits for it: it needs no logits, and runs only while nothing else does."""

    def __init__(self, job: Job, owner: str, units: list[Unit]) -> None:
        self.job, self.owner, self.units = job, owner, units
        self.ended = False

    def align(self, units: list[Unit]) -> None:
        """Take its own text, as split in the sequence that it is about to get."""
        self.units = units

    def begin(self, cached: int) -> None:
        """Told how many cells its first sequence already holds."""

    def draft(self) -> Draft:
        return Draft()

    def take(self, rows: Iterable[Logits], draft: Iterable[int]) -> None:
        """Go on from the logits after its last unit, and those after each token of its draft."""
        self.ended = True

    def result(self) -> Event | None:
        """Its last event, once it has ended or was cancelled."""
        return None

    def close(self) -> None:
        """Free what it owns."""
