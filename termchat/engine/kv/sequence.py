"""Tracks what one sequence of a context holds, so that nothing in it is computed again."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from termchat.engine.native.context import Context
from termchat.engine.units import Unit, cells, positions
from termchat.models.memory.state_size import most_checkpoints

_RECENT_CHECKPOINTS = 4
_cell_ids = itertools.count()


class Checkpoint(NamedTuple):
    """The recurrent or sliding-window state after the first `length` units."""

    length: int
    state: memoryview


class Snapshot(NamedTuple):
    """A copy, outside the context, of all that a sequence has computed."""

    owner: str
    units: list[Unit]
    checkpoints: list[Checkpoint]
    state: memoryview

    @property
    def size(self) -> int:
        return len(self.state) + sum(len(point.state) for point in self.checkpoints)


def least_useful(lengths: Sequence[int]) -> int:
    """Choose a checkpoint to drop: of the older ones, the nearest to the one before it."""
    gaps = [end - start for start, end in itertools.pairwise([0, *lengths[:-_RECENT_CHECKPOINTS]])]
    return min(range(len(gaps)), key=gaps.__getitem__, default=0)


class CachedSequence:
    """One of a context's sequences, with the units in it and the points that it can rewind to."""

    def __init__(self, context: Context, number: int) -> None:
        self._context, self.number = context, number
        self.owner = ""
        """The conversation that it was last used for, if that has a name."""
        self.busy = False
        self.units: list[Unit] = []
        self.position = 0
        self.cell_ids: list[int] = []
        """An id for each cell. Sequences that share a prefix have its ids in common."""
        self.checkpoints: list[Checkpoint] = []
        self.unsaved_s = 0.0
        """Time spent computing since its last snapshot on disk."""
        self._trimmed_at = 0

    @property
    def cells(self) -> int:
        return len(self.cell_ids)

    def extend(self, units: Sequence[Unit]) -> None:
        """Record units that the context has just decoded."""
        self.units += units
        self.cell_ids += itertools.islice(_cell_ids, cells(units))
        self.position += positions(units)

    def rewind(self, length: int, *, draft: bool = False) -> None:
        """Keep the first `length` units, or as many as this kind of model allows.

        `draft` says that the rest came in the last batch, which a hybrid model can take back.
        """
        if length >= len(self.units):
            return
        context = self._context
        position = self.position - positions(self.units[length:])
        can_cut = (draft or not context.recurrent) and self._has_window_before(position)
        if length and can_cut and context.remove_from(self.number, position):
            self._truncate(length)
            return
        usable = [checkpoint for checkpoint in self.checkpoints if checkpoint.length <= length]
        if usable and context.restore(self.number, usable[-1].state, partial=True):
            self._truncate(usable[-1].length)
            if context.remove_from(self.number, self.position):
                return
        self.clear()

    def checkpoint(self) -> None:
        """Save this point to rewind to, if the model's state cannot simply be cut short."""
        known = self.checkpoints and self.checkpoints[-1].length == len(self.units)
        if known or not self._context.needs_checkpoints or not self.units:
            return
        state = self._context.state(self.number, partial=True)
        self.checkpoints = [*self.checkpoints, Checkpoint(len(self.units), state)]
        while len(self.checkpoints) > most_checkpoints(len(state)):
            del self.checkpoints[least_useful([point.length for point in self.checkpoints])]

    def share(self, source: "CachedSequence") -> None:
        """Replace the content with that of `source`, sharing its cells."""
        self.clear()
        self._context.copy(source.number, self.number)
        self.units, self.cell_ids = list(source.units), list(source.cell_ids)
        self.position, self.checkpoints = source.position, list(source.checkpoints)
        if self._context.needs_checkpoints:  # llama.cpp never reuses a window's shared cells
            self._rewrite_partial_state(source)

    def trim_window(self) -> None:
        """Now and then, drop the cells that have slid out of the window.

        The window's cache has room for every sequence, and attention passes over all that is used.
        """
        window = self._context.window
        if window and abs(self.position - self._trimmed_at) > max(window, 256):
            self._rewrite_partial_state(self)

    def snapshot(self) -> Snapshot:
        state = self._context.state(self.number)
        return Snapshot(self.owner, list(self.units), list(self.checkpoints), state)

    def adopt(self, snapshot: Snapshot) -> bool:
        """Replace the content with a snapshot's. Return False if llama.cpp refuses it."""
        self.clear()
        if not self._context.restore(self.number, snapshot.state):
            self.clear()
            return False
        self.extend(snapshot.units)
        self.checkpoints = list(snapshot.checkpoints)
        return True

    def clear(self) -> None:
        self._context.remove_from(self.number, 0)
        self._truncate(0)
        self.unsaved_s = 0.0

    def _rewrite_partial_state(self, source: "CachedSequence") -> None:
        state, self._trimmed_at = self._context.state(source.number, partial=True), self.position
        if not self._context.restore(self.number, state, partial=True):
            self.clear()

    def _has_window_before(self, position: int) -> bool:
        # llama.cpp agrees to a cut even when the window before it has been overwritten.
        window = self._context.window
        return not window or self._context.oldest_position(self.number) <= max(0, position - window)

    def _truncate(self, length: int) -> None:
        removed = self.units[length:]
        del self.units[length:]
        del self.cell_ids[self.cells - cells(removed) :]
        self.position -= positions(removed)
        self.checkpoints = [point for point in self.checkpoints if point.length <= length]
