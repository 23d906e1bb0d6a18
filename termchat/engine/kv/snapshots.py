"""Keeps computed states that are not in a context: in memory, and in the cache across restarts."""

import json
import math
import threading
import time
from collections.abc import Iterable

from termchat.engine.kv.sequence import CachedSequence, Checkpoint, Snapshot
from termchat.engine.native.context import Context
from termchat.engine.units import Tile, Unit
from termchat.models.memory.free import free_ram
from termchat.system.cache import Cache, code_key, digest

_CODE = code_key(__name__)
_BYTES_PER_S = 500e6
"""A cautious rate for copying a state and writing it, by which saves are decided."""
_IDLE_SAVE_ADVANTAGE = 10
_SAVED_CHECKPOINTS = 3
_LENGTH_BYTES = 8
_MOST_PARKED = 16
_PARKED_SHARE_OF_RAM = 0.25

IDLE_AFTER_S = 3
BEFORE_UNLOADING_S = 2.0
BEFORE_EXIT_S = 1.5


class SnapshotWriter:
    """Writes snapshots in order, in the background. It outlives the models that they are of."""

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


class SnapshotStore:
    """Keeps one model's snapshots, of which the latest few are parked in memory.

    A conversation with a name also has one on disk, if writing it is quicker than computing it
    again.
    """

    def __init__(self, context: Context, writer: SnapshotWriter, key: str) -> None:
        self._context, self._writer, self._model_key = context, writer, key
        self.parked: list[Snapshot] = []
        """The snapshots in memory, oldest first."""

    def park(self, sequence: CachedSequence) -> None:
        """Keep the content of a sequence that is about to lose it."""
        room = _PARKED_SHARE_OF_RAM * (free_ram() + sum(each.size for each in self.parked))
        if self._size(sequence) > room:
            self._save(sequence)
            return
        snapshot = _with_last_checkpoints(sequence.snapshot())
        self._save(sequence, snapshot=snapshot)
        others = [each for each in self.parked if not each.owner or each.owner != sequence.owner]
        self.parked = [*others, snapshot][-_MOST_PARKED:]
        while sum(each.size for each in self.parked) > room:
            del self.parked[0]

    def load_from_disk(self, owner: str) -> None:
        """Park a conversation's snapshot from the disk, unless it has a parked one already."""
        if any(each.owner == owner for each in self.parked):
            return
        if stored := self._writer.cache.load(self._key(owner), lambda data: _parse(owner, data)):
            self.parked = [*self.parked, stored][-_MOST_PARKED:]

    def restore(self, snapshot: Snapshot, sequence: CachedSequence) -> None:
        adopted = sequence.adopt(snapshot)
        if not adopted:
            self._writer.cache.drop(self._key(snapshot.owner))
        if not adopted or snapshot.owner == sequence.owner:
            self.parked = [each for each in self.parked if each is not snapshot]

    def save(self, sequences: Iterable[CachedSequence], within_s: float = math.inf) -> None:
        """Write each conversation's latest sequence, newest first, as far as the time allows."""
        deadline, seen = time.monotonic() + within_s, set()
        for sequence in reversed([each for each in sequences if each.units]):
            if sequence.owner in seen:
                sequence.unsaved_s = 0.0
            seen.add(sequence.owner)
            self._save(sequence, deadline - time.monotonic())

    def idle_delay(self, sequences: Iterable[CachedSequence]) -> float | None:
        """Return how long the engine should sit idle before it saves, or None if it need not.

        A copy cannot be interrupted, so the larger it is, the surer we want to be of the pause.
        """
        costs = ((sequence.unsaved_s, self._cost_s(sequence)) for sequence in sequences)
        due = [cost for unsaved_s, cost in costs if unsaved_s > _IDLE_SAVE_ADVANTAGE * cost]
        return IDLE_AFTER_S + 5 * sum(due) if due else None

    def _save(
        self, sequence: CachedSequence, within_s: float = math.inf, snapshot: Snapshot | None = None
    ) -> None:
        cost = self._cost_s(sequence)
        if cost > min(within_s, sequence.unsaved_s):
            return
        sequence.unsaved_s = 0.0
        if cost * _BYTES_PER_S <= min(self._writer.cache.limit, free_ram() / 2):
            parts = _serialise(snapshot or _with_last_checkpoints(sequence.snapshot()))
            self._writer.write(self._key(sequence.owner), sequence.owner, parts)

    def _key(self, owner: str) -> str:
        return digest(_CODE, self._model_key, owner)

    def _size(self, sequence: CachedSequence) -> int:
        checkpoints = sequence.checkpoints[-_SAVED_CHECKPOINTS:]
        return self._context.state_size(sequence.number) + sum(len(p.state) for p in checkpoints)

    def _cost_s(self, sequence: CachedSequence) -> float:
        wanted = sequence.owner and sequence.unsaved_s and self._writer.cache.limit
        return self._size(sequence) / _BYTES_PER_S if wanted else math.inf


def _with_last_checkpoints(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(checkpoints=snapshot.checkpoints[-_SAVED_CHECKPOINTS:])


def _serialise(snapshot: Snapshot) -> list[memoryview]:
    sizes = [(point.length, len(point.state)) for point in snapshot.checkpoints]
    index = json.dumps([snapshot.units, sizes]).encode()
    head = memoryview(len(index).to_bytes(_LENGTH_BYTES) + index)
    return [head, *(point.state for point in snapshot.checkpoints), snapshot.state]


def _parse(owner: str, data: memoryview) -> Snapshot:
    at = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES])
    stored, sizes = json.loads(bytes(data[_LENGTH_BYTES:at]))
    units: list[Unit] = [unit if isinstance(unit, int) else Tile(*unit) for unit in stored]
    checkpoints = []
    for length, size in sizes:
        checkpoints.append(Checkpoint(length, memoryview(bytes(data[at : at + size]))))
        at += size
    return Snapshot(owner, units, checkpoints, data[at:])
