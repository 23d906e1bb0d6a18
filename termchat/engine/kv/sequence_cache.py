"""Shares out a context's sequences and cells, reusing whatever has been computed before."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from termchat.core.text import common_prefix
from termchat.engine.kv.sequence import CachedSequence, Snapshot
from termchat.engine.kv.snapshots import SnapshotStore
from termchat.engine.native.context import Context
from termchat.engine.units import Spelling, Unit, cells, realign

_COPY_ADVANTAGE = 16
"""Copying a state is at least this many times quicker than computing it."""
_NEGLIGIBLE_CELLS = 32
_LONGEST_LEFTOVER = 1024
_TOKENS_BEFORE_COMPACTING = 64
"""Cells that were written in turns lie scattered, and are slow to copy. Moving them out of the way
pays only for a sequence that computes about this many tokens alone."""


class PrefixMatch(NamedTuple):
    """The computed state that has the longest prefix in common with a prompt."""

    units: list[Unit]
    """The prompt, split as in `source`."""
    source: CachedSequence | Snapshot | None = None
    length: int = 0
    """How many of its units need not be computed."""

    @property
    def new_cells(self) -> int:
        """How many cells the prompt adds to those of the busy sequences."""
        if isinstance(self.source, Snapshot):  # it is restored whole, and then cut
            return max(cells(self.units), cells(self.source.units))
        shared = self.length if self.source and self.source.busy else 0
        return cells(self.units[shared:])


class SequenceCache:
    """Hands out sequences, and keeps each in the context until it is in the way of another.

    Attention passes over every cell up to the highest in use, whoever holds it. So idle sequences
    also slow down one that runs alone. A sequence that is moved out is parked as a snapshot.
    """

    def __init__(self, context: Context, spell: Spelling, snapshots: SnapshotStore) -> None:
        self._context, self._spell, self._snapshots = context, spell, snapshots
        self.sequences = [CachedSequence(context, n) for n in range(context.sequences)]
        """All the context's sequences, least recently used first."""
        self._peak_cells = 0
        """The most cells that several sequences have held since the context was last compact."""
        self._until_compacting = 0
        """How many more tokens a sequence computes alone before the others are moved out."""

    def match(self, wanted: list[Unit], owner: str) -> PrefixMatch:
        held = [sequence for sequence in reversed(self.sequences) if sequence.units]
        if owner and all(sequence.owner != owner for sequence in held):
            self._snapshots.load_from_disk(owner)
        sources: list[CachedSequence | Snapshot] = [
            *sorted(held, key=lambda each: each.busy),
            *reversed(self._snapshots.parked),
        ]
        matches = [self._match(wanted, source, owner) for source in sources]

        def rank(match: PrefixMatch) -> tuple[int, bool]:
            return match.length, bool(owner and match.source and match.source.owner == owner)

        best = max([PrefixMatch(wanted), *matches], key=rank)
        # The model's own split can be the longer one, and only `wanted` is known to fit.
        return best if cells(best.units) < self._context.size else best._replace(units=wanted)

    def acquire(self, match: PrefixMatch, owner: str) -> CachedSequence:
        """Return a sequence that holds the match's source. One must be idle."""
        source, idle = match.source, self._idle()
        taken_over = source if isinstance(source, CachedSequence) and not source.busy else None
        sequence = taken_over or min(idle, key=lambda each: bool(each.units))
        alone = len(idle) == len(self.sequences) and match.new_cells >= self._until_compacting
        for other in idle:
            if other is taken_over:
                self._park_if_much_is_lost(other, match.length, owner)
            elif owner and other.owner == owner:  # a branch that the conversation has left
                other.clear()
            elif alone or other is sequence:
                self._park(other)
        sequence.busy, sequence.owner = True, owner
        if isinstance(source, Snapshot):
            self.make_room(cells(source.units))
            self._snapshots.restore(source, sequence)
        elif source and not taken_over:
            sequence.share(source)
        if alone and not taken_over:
            self._peak_cells = 0
        return sequence

    def release(self, sequence: CachedSequence) -> None:
        sequence.busy = False
        self.sequences.remove(sequence)
        self.sequences.append(sequence)

    def busy_cells(self) -> int:
        return _distinct_cells(sequence for sequence in self.sequences if sequence.busy)

    def make_room(self, needed: int) -> int:
        """Move idle sequences out until `needed` cells are free, and return how many more are."""
        size = self._context.size
        held = [sequence for sequence in self.sequences if sequence.units]
        used = sum(sequence.cells for sequence in held)
        if used + needed > size:
            for sequence in self._idle():
                if _distinct_cells(held) + needed > size:
                    self._park(sequence)
            used = _distinct_cells(held)
        if sum(sequence.busy for sequence in held) > 1:
            self._until_compacting = _TOKENS_BEFORE_COMPACTING
        if len(held) > 1:
            self._peak_cells = max(self._peak_cells, min(used + needed, size))
        return size - used - needed

    def compact(self, sequence: CachedSequence, coming: int) -> None:
        """Give the only busy sequence the first cells of the context, if that is worth a copy.

        `coming` is how many tokens it is about to compute.
        """
        if self._context.sequences > 1:
            sequence.trim_window()
        self._until_compacting = max(0, self._until_compacting - coming)
        if self._until_compacting:
            return
        if self._peak_cells - sequence.cells > max(
            _NEGLIGIBLE_CELLS, sequence.cells // _COPY_ADVANTAGE
        ):
            for other in self._idle():
                self._park(other)
            unsaved_s, self._peak_cells = sequence.unsaved_s, 0
            sequence.adopt(sequence.snapshot())
            sequence.unsaved_s = unsaved_s

    def leftovers(self) -> list[CachedSequence]:
        """List the short sequences that replies written together have left, but for the latest."""
        held = [sequence for sequence in self._idle() if sequence.units]
        return [sequence for sequence in held[:-1] if sequence.cells <= _LONGEST_LEFTOVER]

    def park_leftovers(self) -> None:
        """Their cells are slow to copy, which is best done before a request has to wait for it."""
        for sequence in self.leftovers():
            self._park(sequence)

    def _idle(self) -> list[CachedSequence]:
        return [sequence for sequence in self.sequences if not sequence.busy]

    def _match(
        self, wanted: list[Unit], source: CachedSequence | Snapshot, owner: str
    ) -> PrefixMatch:
        units, context = realign(wanted, source.units, self._spell), self._context
        length = common_prefix(units, source.units)
        past_the_window = context.window and len(source.units) > context.window
        if length < len(source.units) and (context.recurrent or past_the_window):
            length = max((p.length for p in source.checkpoints if p.length <= length), default=0)
        foreign = isinstance(source, Snapshot) and not (owner and source.owner == owner)
        if foreign and length * _COPY_ADVANTAGE < len(source.units):
            return PrefixMatch(wanted)
        return PrefixMatch(units, source, length)

    def _park_if_much_is_lost(self, sequence: CachedSequence, kept: int, owner: str) -> None:
        lost = len(sequence.units) - kept
        if sequence.owner != owner or (not owner and lost * _COPY_ADVANTAGE > len(sequence.units)):
            self._snapshots.park(sequence)

    def _park(self, sequence: CachedSequence) -> None:
        if sequence.units:
            self._snapshots.park(sequence)
            sequence.clear()


def _distinct_cells(sequences: Iterable[CachedSequence]) -> int:
    ids: Sequence[list[int]] = [sequence.cell_ids for sequence in sequences]
    return len(set[int]().union(*ids))
