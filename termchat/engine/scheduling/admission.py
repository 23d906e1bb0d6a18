"""Decides which tasks have a sequence, and which wait for one."""

from dataclasses import dataclass, field

from termchat.core.text import common_prefix
from termchat.engine.chat_model import ChatModel
from termchat.engine.kv.sequence import CachedSequence
from termchat.engine.kv.sequence_cache import PrefixMatch, SequenceCache
from termchat.engine.scheduling.task import Task
from termchat.engine.units import Unit, cells

_CHECKPOINTED_TURNS = 4
_NEAR_THE_END = 16
_DRAFT_SPACING = 256
_WORTH_WAITING_FOR = 8


@dataclass(eq=False)
class Slot:
    """A task with the sequence that it runs in."""

    task: Task
    sequence: CachedSequence
    checkpoint_lengths: set[int] = field(default_factory=set)
    cached: int = 0
    prefilling: bool = True

    @property
    def missing(self) -> list[Unit]:
        return self.task.units[len(self.sequence.units) :]

    @property
    def needs_one_token(self) -> bool:
        units = self.task.units
        return len(units) == len(self.sequence.units) + 1 and isinstance(units[-1], int)


class Admission:
    """Gives tasks sequences in their order of arrival, as far as there are sequences and cells."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self.cache = SequenceCache(model.context, model.vocabulary.spell, model.snapshots)
        self.waiting: list[Task] = []
        self.running: list[Slot] = []
        """The tasks that have a sequence, oldest first."""
        self._begun: set[Task] = set()

    def admit(self) -> None:
        context = self._model.context
        for task in list(self.waiting):
            if len(self.running) == context.sequences:
                return
            match = self.cache.match(task.units, task.owner) if task.reuse else None
            match = match or PrefixMatch(task.units)
            if task.reuse and self._should_wait_for_prefix(match):
                continue
            promised = sum(cells(slot.missing) + slot.task.reserve for slot in self.running)
            needed = self.cache.busy_cells() + promised + match.new_cells + task.reserve
            if self.running and needed > context.size:
                return
            self.waiting.remove(task)
            self._start(task, match)

    def make_room(self) -> int:
        """See that the running tasks' units fit, and return the cells to spare.

        Where replies have outgrown the context together, the youngest goes back to waiting.
        """
        while True:
            spare = self.cache.make_room(sum(cells(slot.missing) for slot in self.running))
            if spare >= 0 or len(self.running) == 1:
                return spare
            slot = self.running.pop()
            self.cache.release(slot.sequence)
            self.waiting.insert(0, slot.task)

    def remove(self, task: Task) -> None:
        for slot in self.running:
            if slot.task is task:
                self.cache.release(slot.sequence)
        self.running = [slot for slot in self.running if slot.task is not task]
        self.waiting = [other for other in self.waiting if other is not task]
        self._begun.discard(task)

    def _should_wait_for_prefix(self, match: PrefixMatch) -> bool:
        """Whether a running task is about to prefill more of this prompt than is cached."""
        for slot in self.running:
            if slot.prefilling:
                shared = common_prefix(match.units[:-1], slot.task.units)
                if (
                    shared > len(slot.sequence.units)
                    and shared >= match.length + _WORTH_WAITING_FOR
                ):
                    if self._model.context.needs_checkpoints:
                        slot.checkpoint_lengths.add(shared)
                    return True
        return False

    def _start(self, task: Task, match: PrefixMatch) -> None:
        sequence = self.cache.acquire(match, task.owner)
        self.running.append(slot := Slot(task, sequence))
        if task not in self._begun:
            task.align(match.units)
        held = common_prefix(task.units, sequence.units)
        if task.prefill_only and held == len(task.units):
            task.ended = True
            return
        sequence.rewind(min(held, len(task.units) - 1))  # the last unit gives the logits
        slot.checkpoint_lengths, slot.cached = self._checkpoint_lengths(slot), sequence.cells
        if task not in self._begun:
            self._begun.add(task)
            task.begin(sequence.cells)

    def _checkpoint_lengths(self, slot: Slot) -> set[int]:
        """Return the ends of the last few turns, where an edit, a retry or a template cuts."""
        if not self._model.context.needs_checkpoints:
            return set()
        units, endings = slot.task.units, self._model.vocabulary.endings
        ends = [index + 1 for index, unit in enumerate(units[:-1]) if unit in endings]
        if (
            slot.task.prefill_only
        ):  # it runs at every pause in typing, and checkpoints would pile up
            last = max([0, *ends, *(point.length for point in slot.sequence.checkpoints)])
            far_from_the_end = last < len(units) - _DRAFT_SPACING
        else:
            far_from_the_end = not ends or ends[-1] < len(units) - _NEAR_THE_END
        if far_from_the_end:
            ends.append(len(units) - 1)
        return set(ends[-_CHECKPOINTED_TURNS:])
