"""Keeps each conversation's computed state in the cache, across switches and restarts."""

import json
import math
import threading
import time
from collections.abc import Sequence

from termchat.engine.context import Context
from termchat.engine.sequence_cache import Checkpoint, SequenceCache
from termchat.engine.units import Tile, Unit, common_prefix, realign
from termchat.engine.vocabulary import Vocabulary
from termchat.models.fit import free_ram
from termchat.system.cache import Cache, digest

_BYTES_PER_S = 500e6
"""A cautious rate for copying a state and writing it, by which every decision here is made."""
_IDLE_AFTER_S = 3
_IDLE_WORTH = 10
_SAVED_CHECKPOINTS = 3
_LENGTH_BYTES = 8

BEFORE_A_REQUEST_S = 0.2
BEFORE_PREPARING_S = 2.0
BEFORE_EXIT_S = 1.5


class SnapshotWriter:
    """Writes in the background, in order. It outlives the models whose states it writes."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._latest: threading.Thread | None = None
        self._abandoned = False

    def write(self, key: str, owner: str, parts: list[memoryview]) -> None:
        earlier = self._latest

        def work() -> None:
            if earlier:
                earlier.join()
            self.cache.write(key, owner, parts, lambda: self._abandoned)

        self._latest = threading.Thread(target=work, name="snapshot", daemon=True)
        self._latest.start()

    def finish(self, deadline: float) -> None:
        """Wait until `deadline` on the monotonic clock, then give up on what is left."""
        if self._latest:
            self._latest.join(max(0, deadline - time.monotonic()))
        self._abandoned = True


class Snapshots:
    """One snapshot per conversation and model, written only when cheaper than computing again."""

    def __init__(
        self,
        memory: SequenceCache,
        context: Context,
        vocabulary: Vocabulary,
        writer: SnapshotWriter,
        key: str,
    ) -> None:
        self._memory, self._context, self._vocabulary = memory, context, vocabulary
        self._writer, self._model_key = writer, key
        self._owner = ""

    def enter(self, owner: str, wanted: Sequence[Unit], within_s: float) -> None:
        """Turn to a conversation: save the one being left, and restore this one if that helps."""
        if owner != self._owner:
            self.save(within_s)
            self._owner = owner
            if owner:
                self._restore(wanted)

    def idle_delay(self) -> float | None:
        """How long the engine should sit idle before it saves, or None if there is no need.

        A copy cannot be interrupted, so the larger it is, the surer we want to be of the pause.
        """
        cost = self._cost_s()
        return _IDLE_AFTER_S + 5 * cost if self._memory.unsaved_s > _IDLE_WORTH * cost else None

    def save(self, within_s: float = math.inf) -> None:
        memory, cost = self._memory, self._cost_s()
        if cost > min(within_s, memory.unsaved_s):
            return
        memory.unsaved_s = 0.0
        if cost * _BYTES_PER_S > min(self._writer.cache.limit, free_ram() / 2):
            return
        checkpoints = memory.checkpoints[-_SAVED_CHECKPOINTS:]
        sizes = [(point.length, len(point.state)) for point in checkpoints]
        index = json.dumps([memory.units, sizes]).encode()
        head = memoryview(len(index).to_bytes(_LENGTH_BYTES) + index)
        parts = [head, *(point.state for point in checkpoints), self._context.state()]
        self._writer.write(self._key, self._owner, parts)

    @property
    def _key(self) -> str:
        return digest("snapshot", self._model_key, self._owner)

    def _cost_s(self) -> float:
        if not (self._owner and self._memory.unsaved_s and self._writer.cache.limit):
            return math.inf
        checkpoints = self._memory.checkpoints[-_SAVED_CHECKPOINTS:]
        size = self._context.state_size() + sum(len(point.state) for point in checkpoints)
        return size / _BYTES_PER_S

    def _restore(self, wanted: Sequence[Unit]) -> None:
        data = self._writer.cache.read(self._key)
        if data is None:
            return
        at = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
        stored, sizes = json.loads(bytes(data[_LENGTH_BYTES:at]))
        units: list[Unit] = [unit if isinstance(unit, int) else Tile(*unit) for unit in stored]
        if self._shared(wanted, units) <= self._shared(wanted, self._memory.units):
            return
        checkpoints = []
        for length, size in sizes:
            checkpoints.append(Checkpoint(length, memoryview(bytes(data[at : at + size]))))
            at += size
        if not self._memory.adopt(units, data[at:], checkpoints):
            self._writer.cache.drop(self._key)

    def _shared(self, wanted: Sequence[Unit], held: Sequence[Unit]) -> int:
        return common_prefix(realign(wanted, held, self._vocabulary.spell), held)
