"""Advances all the work on one model, a batch at a time."""

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from termchat.core.errors import DeviceError
from termchat.core.protocol import PromptProgressed
from termchat.core.text import common_prefix
from termchat.engine import batching
from termchat.engine.admission import Admission, Slot
from termchat.engine.batch_costs import BatchCosts, usual_cost
from termchat.engine.context import Run
from termchat.engine.loaded import LoadedModel
from termchat.engine.task import Task
from termchat.engine.units import Tile, cells

_LONGEST_STALL_S = 0.25
_SHORTEST_SLICE = 16


class _Share(NamedTuple):
    """One task's part of a batch."""

    slot: Slot
    tokens: Sequence[int]
    draft: Sequence[int] = ()
    complete: bool = True
    """Whether `tokens` are the last that the task is missing."""


class Scheduler:
    """A step decodes the next token of every reply, with a slice of any prompt being read."""

    def __init__(self, model: LoadedModel) -> None:
        self.model = model
        self._admission, self._costs = Admission(model), BatchCosts()
        self.sequences = self._admission.cache.sequences
        self._may_admit = False
        self._prompt_token_s = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._admission.running or self._admission.waiting)

    @property
    def tasks(self) -> list[Task]:
        return [*(slot.task for slot in self._admission.running), *self._admission.waiting]

    def add(self, task: Task) -> None:
        others = any(not other.job.cancelled for other in self.tasks)
        if task.ended or (task.optional and others):
            self._finish(task)
        else:
            self._admission.waiting.append(task)
            self._may_admit = True

    def step(self) -> None:
        admission = self._admission
        self.reap()
        if self._may_admit:
            admission.admit()
            self._may_admit = any(slot.reading for slot in admission.running)
            self.reap()
        if not admission.running:
            return
        spare = admission.make_room()
        if len(admission.running) == 1:
            [only] = admission.running
            admission.cache.compact(only.sequence, len(only.missing))
            spare = admission.make_room() if spare < batching.LONGEST_DRAFT else spare
        readers = [slot for slot in admission.running if not slot.needs_one_token]
        writers = [_Share(s, _text(s.missing)) for s in admission.running if s not in readers]
        if readers:
            self._read(sorted(readers, key=lambda slot: len(slot.missing)), writers)
        else:
            self._write(writers, spare)
        self.reap()

    def reap(self) -> None:
        """Finish the tasks that have ended, failed or been cancelled."""
        for task in self.tasks:
            if task.ended or task.job.done or task.job.cancelled:
                self._finish(task)

    def fail_all(self, error: Exception) -> None:
        for task in self.tasks:
            task.job.fail(error)
        self.reap()
        for sequence in self.sequences:
            sequence.clear()

    def _finish(self, task: Task) -> None:
        self._admission.remove(task)
        self._may_admit = True
        if not task.job.done:
            with task.job.guard():
                task.job.finish(task.result())
        task.close()
        if self.model.projector and not self.busy:
            self.model.projector.forget_files()

    def _write(self, shares: list[_Share], spare: int) -> None:
        tasks = [share.slot.task for share in shares]
        # A batch's shape moves the logits a little, and a seed should give the same reply again.
        cost = usual_cost if len(tasks) == 1 and tasks[0].repeatable else self._costs.cost
        drafts = [task.draft() for task in tasks]
        rows = min(self.model.stride, self.model.context.outputs)
        room = max(0, min(spare, rows - len(tasks)))
        lengths = batching.draft_lengths(drafts, room, cost)
        if any(lengths):
            drafted = zip(shares, drafts, lengths, strict=True)
            batches = [[share._replace(draft=draft.tokens[:n]) for share, draft, n in drafted]]
        else:
            rest = iter(shares)
            batches = [[next(rest) for _ in range(n)] for n in batching.split(len(shares), cost)]
        for batch in batches:
            if seconds := self._decode(batch):
                self._costs.record(sum(1 + len(share.draft) for share in batch), seconds)

    def _read(self, readers: list[Slot], writers: list[_Share]) -> None:
        """The shortest prompts go first, so that a long one holds up nobody's first token."""
        room = self.model.stride
        if writers and self._prompt_token_s:
            affordable = int(_LONGEST_STALL_S / self._prompt_token_s) // _SHORTEST_SLICE
            room = min(room, max(affordable, 1) * _SHORTEST_SLICE)
        room = min(max(room - len(writers), room // 2, 1), self.model.context.batch - len(writers))
        shares = list(writers)
        for slot in readers:
            if room > 0 and (tokens := self._slice(slot, room)):
                shares.append(_Share(slot, tokens, complete=len(tokens) == len(slot.missing)))
                room -= len(tokens)
        size = sum(len(share.tokens) for share in shares)
        if shares and (seconds := self._decode(shares)) and size >= _SHORTEST_SLICE:
            self._prompt_token_s = seconds / size

    def _slice(self, slot: Slot, room: int) -> list[int]:
        """The next text of a prompt. An image's tile cannot join a batch, and is read at once."""
        missing, job, at = slot.missing, slot.task.job, len(slot.sequence.units)
        done = max(0, slot.sequence.cells - slot.cached)
        tile, fraction = missing[0], done / (done + cells(missing))
        if slot.reading:  # otherwise these are tokens that a grammar has forced
            stage: Literal["image", "text"] = "image" if isinstance(tile, Tile) else "text"
            job.post(PromptProgressed(job.id, stage, fraction))
        if isinstance(tile, Tile):
            self._read_tile(slot, tile)
            return []
        return _text(missing[: min([room, *(stop - at for stop in slot.stops if stop > at)])])

    def _read_tile(self, slot: Slot, tile: Tile) -> None:
        assert self.model.projector, "only a projector makes tiles"
        started = time.perf_counter()
        try:
            self.model.projector.decode(tile, self.model.context, slot.sequence)
        except Exception as error:
            _fail(slot, error)
            return
        slot.sequence.extend([tile])
        slot.sequence.unsaved_s += time.perf_counter() - started
        if len(slot.sequence.units) in slot.stops:
            slot.sequence.checkpoint()
        slot.task.ended = not slot.missing

    def _decode(self, shares: list[_Share]) -> float:
        """Compute a batch, and let each task go on from it. Returns its seconds; 0 if it fails."""
        context, runs = self.model.context, []
        shares = sorted(shares, key=lambda share: share.slot.sequence.number)
        for slot, tokens, draft, complete in shares:
            outputs = 1 + len(draft) if complete and not slot.task.optional else 0
            runs.append(
                Run(slot.sequence.number, slot.sequence.position, [*tokens, *draft], outputs)
            )
        started = time.perf_counter()
        try:
            context.decode(runs)
        except Exception as error:
            for share in shares:
                _fail(share.slot, error)
            return 0.0
        seconds, end = time.perf_counter() - started, 0
        for share, run in zip(shares, runs, strict=True):
            end += len(run.tokens)
            share.slot.sequence.extend(run.tokens)
            share.slot.sequence.unsaved_s += seconds / len(shares)
            try:
                self._advance(share, range(end - run.outputs, end))
            except Exception as error:
                _fail(share.slot, error)
        return seconds

    def _advance(self, share: _Share, rows: range) -> None:
        slot, task, sequence = share.slot, share.slot.task, share.slot.sequence
        if share.complete:
            slot.reading, known = False, len(task.units)
            task.take(map(self.model.context.logits, rows), share.draft)
            sequence.rewind(known + common_prefix(share.draft, task.units[known:]), draft=True)
        if (task.ended and not task.optional) or len(sequence.units) in slot.stops:
            sequence.checkpoint()


def _text(units: Sequence[int | Tile]) -> list[int]:
    """The tokens before the first tile."""
    return [
        unit for unit in takewhile(lambda u: isinstance(u, int), units) if isinstance(unit, int)
    ]


def _fail(slot: Slot, error: Exception) -> None:
    if isinstance(error, DeviceError):
        raise error  # which ends all the work on this model
    slot.sequence.clear()  # a failed batch may be partly applied
    slot.task.job.fail(error)
