"""Tracks what a context holds, so that nothing in it is computed again."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import NamedTuple

from termchat.engine.context import Context
from termchat.engine.projector import Projector
from termchat.engine.units import Tile, Unit, cells, common_prefix, positions, realign
from termchat.engine.vocabulary import Vocabulary
from termchat.engine.weights import Weights

_MOST_CHECKPOINTS = 12
_MOST_CHECKPOINT_BYTES = 2**30
_CHECKPOINTED_TURNS = 4
_NEAR_THE_END = 16

Step = Callable[[Unit, float], None]
"""Told the next unit and the share that is done. May raise, which leaves the memory sound."""


class Checkpoint(NamedTuple):
    """The recurrent or sliding-window state after the first `length` units."""

    length: int
    state: memoryview


class SequenceCache:
    def __init__(
        self,
        weights: Weights,
        vocabulary: Vocabulary,
        context: Context,
        projector: Projector | None,
        stride: int,
    ) -> None:
        self._weights, self._vocabulary = weights, vocabulary
        self._context, self._projector = context, projector
        self.stride = min(stride, context.batch)
        """Text tokens decoded at a time."""
        self.units: list[Unit] = []
        self.checkpoints: list[Checkpoint] = []
        self.cells = 0
        self.unsaved_s = 0.0
        """Time spent computing since the last snapshot."""
        self._position = 0

    def aligned(self, wanted: Sequence[Unit]) -> list[Unit]:
        """The same text as `wanted`, sharing the longest prefix with what is held."""
        units = realign(wanted, self.units, self._vocabulary.spell)
        # The model's own split can be the longer one, and only `wanted` is known to fit.
        return units if cells(units) < self._context.size else list(wanted)

    def prefill(self, units: Sequence[Unit], owner: str, step: Step) -> int:
        """Hold exactly `units`, with logits for the last. Returns how many cells were kept."""
        self.rewind(min(common_prefix(units, self.units), len(units) - 1))
        kept = self.cells
        total = cells(units) - kept
        stops = self._checkpoint_stops(units)
        while (at := len(self.units)) < len(units):
            unit = units[at]
            step(unit, (self.cells - kept) / total)
            if isinstance(unit, Tile):
                self._append_tile(unit, owner)
                continue
            end = min([at + self.stride, *(stop for stop in stops if stop > at)])
            run = takewhile(lambda unit: isinstance(unit, int), units[at:end])
            tokens = [token for token in run if isinstance(token, int)]
            self.append(tokens, outputs=int(at + len(tokens) == len(units)))
            if len(self.units) in stops:
                self.checkpoint()
        return kept

    def append(self, tokens: Sequence[int], outputs: int) -> None:
        with self._computing():
            self._context.decode(tokens, self._position, outputs)
        self._extend(tokens)

    def rewind(self, length: int) -> None:
        """Keep the first `length` units, or as many as this kind of model allows."""
        if length >= len(self.units):
            return
        position = self._position - positions(self.units[length:])
        if length and self._can_cut_at(position) and self._context.remove_from(position):
            self._truncate(length)
            return
        usable = [checkpoint for checkpoint in self.checkpoints if checkpoint.length <= length]
        if usable and self._context.restore(usable[-1].state, partial=True):
            self._truncate(usable[-1].length)
            if self._context.remove_from(self._position):
                return
        self.clear()

    def checkpoint(self) -> None:
        """Mark this point as one to come back to, in a model that cannot simply be cut short."""
        known = self.checkpoints and self.checkpoints[-1].length == len(self.units)
        if known or not self._needs_checkpoints or not self.units:
            return
        self.checkpoints.append(Checkpoint(len(self.units), self._context.state(partial=True)))
        room = max(2, _MOST_CHECKPOINT_BYTES // max(1, len(self.checkpoints[-1].state)))
        del self.checkpoints[: -min(room, _MOST_CHECKPOINTS)]

    def adopt(self, units: list[Unit], state: memoryview, checkpoints: list[Checkpoint]) -> bool:
        """Replace all that is held with a snapshot's content."""
        self.clear()
        if not self._context.restore(state):
            self.clear()
            return False
        self._extend(units)
        self.checkpoints = checkpoints
        return True

    def clear(self) -> None:
        self._context.clear()
        self._truncate(0)
        self.unsaved_s = 0.0

    @property
    def _needs_checkpoints(self) -> bool:
        return self._weights.recurrent or self._weights.window > 0

    def _can_cut_at(self, position: int) -> bool:
        if self._weights.recurrent:
            return False
        # llama.cpp agrees to a cut even when the window before it has been overwritten.
        window = self._weights.window
        return not window or self._context.oldest_position() <= max(0, position - window)

    def _checkpoint_stops(self, units: Sequence[Unit]) -> list[int]:
        """The ends of the last few turns, which is where an edit, a retry or a template cuts."""
        if not self._needs_checkpoints:
            return []
        ends = [i + 1 for i, unit in enumerate(units[:-1]) if unit in self._vocabulary.endings]
        if not ends or ends[-1] < len(units) - _NEAR_THE_END:
            ends.append(len(units) - 1)
        return ends[-_CHECKPOINTED_TURNS:]

    def _append_tile(self, tile: Tile, owner: str) -> None:
        assert self._projector, "only a projector makes tiles"
        with self._computing():
            self._projector.decode(tile, self._context, self._position, owner)
        self._extend([tile])

    @contextmanager
    def _computing(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except Exception:
            self.clear()  # a failed batch may be partly applied
            raise
        self.unsaved_s += time.perf_counter() - started

    def _extend(self, units: Sequence[Unit]) -> None:
        self.units += units
        self.cells += cells(units)
        self._position += positions(units)

    def _truncate(self, length: int) -> None:
        removed = self.units[length:]
        del self.units[length:]
        self.cells -= cells(removed)
        self._position -= positions(removed)
        self.checkpoints = [point for point in self.checkpoints if point.length <= length]
