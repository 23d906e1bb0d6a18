"""Advances all the work on one model, a batch at a time."""

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal, NamedTuple, cast

from termchat.core.errors import DeviceError
from termchat.core.protocol import PromptProgressed
from termchat.core.text import common_prefix
from termchat.engine.chat_model import ChatModel
from termchat.engine.kv.snapshots import IDLE_AFTER_S
from termchat.engine.native.context import Run
from termchat.engine.scheduling import batching
from termchat.engine.scheduling.admission import Admission, Slot
from termchat.engine.scheduling.batching import BatchCosts, usual_cost
from termchat.engine.scheduling.task import Task
from termchat.engine.units import Tile, cells

_LONGEST_STALL_S = 0.25
_SHORTEST_SLICE = 16


class _BatchPart(NamedTuple):
    """One task's part of a batch."""

    slot: Slot
    tokens: Sequence[int]
    draft: Sequence[int] = ()
    complete: bool = True
    """Whether `tokens` are the last that the task is missing."""


class Scheduler:
    """Decodes in each step the next token of every reply, with a slice of any pending prefill."""

    def __init__(self, model: ChatModel) -> None:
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
        if task.ended or (task.prefill_only and others):
            self._finish(task)
        else:
            self._admission.waiting.append(task)
            self._may_admit = True

    def step(self) -> None:
        admission = self._admission
        self.reap()
        if self._may_admit:
            admission.admit()
            self._may_admit = any(slot.prefilling for slot in admission.running)
            self.reap()
        if not admission.running:
            return
        spare = admission.make_room()
        if len(admission.running) == 1:
            [only] = admission.running
            admission.cache.compact(only.sequence, len(only.missing))
            spare = admission.make_room() if spare < batching.LONGEST_DRAFT else spare
        prefilling = [slot for slot in admission.running if not slot.needs_one_token]
        generating = [
            _BatchPart(s, _leading_tokens(s.missing))
            for s in admission.running
            if s not in prefilling
        ]
        if prefilling:
            self._prefill(sorted(prefilling, key=lambda slot: len(slot.missing)), generating)
        else:
            self._generate(generating, spare)
        self.reap()

    def idle_delay(self) -> float | None:
        """Return how long to sit idle before calling `idle`, or None if it has nothing to do."""
        if self._admission.cache.leftovers():
            return IDLE_AFTER_S
        return self.model.snapshots.idle_delay(self.sequences)

    def idle(self) -> None:
        if self._admission.cache.leftovers():
            self._admission.cache.park_leftovers()
        else:
            self.model.snapshots.save(self.sequences)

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

    def _generate(self, parts: list[_BatchPart], spare: int) -> None:
        tasks = [part.slot.task for part in parts]
        # A batch's shape moves the logits a little, and a seed should give the same reply again.
        cost = usual_cost if len(tasks) == 1 and tasks[0].repeatable else self._costs.cost
        drafts = [task.draft() for task in tasks]
        rows = min(self.model.step_tokens, self.model.context.outputs)
        room = max(0, min(spare, rows - len(tasks)))
        lengths = batching.draft_lengths(drafts, room, cost)
        if any(lengths):
            drafted = zip(parts, drafts, lengths, strict=True)
            batches = [[part._replace(draft=draft.tokens[:n]) for part, draft, n in drafted]]
        else:
            rest = iter(parts)
            batches = [[next(rest) for _ in range(n)] for n in batching.split(len(parts), cost)]
        for batch in batches:
            if seconds := self._decode(batch):
                self._costs.record(sum(1 + len(part.draft) for part in batch), seconds)

    def _prefill(self, prefilling: list[Slot], generating: list[_BatchPart]) -> None:
        """Prefill a slice, shortest prompts first, so that a long one delays no first token."""
        room = self.model.step_tokens
        if generating and self._prompt_token_s:
            affordable = int(_LONGEST_STALL_S / self._prompt_token_s) // _SHORTEST_SLICE
            room = min(room, max(affordable, 1) * _SHORTEST_SLICE)
        room = min(
            max(room - len(generating), room // 2, 1), self.model.context.batch - len(generating)
        )
        parts = list(generating)
        for slot in prefilling:
            if room > 0 and (tokens := self._next_slice(slot, room)):
                parts.append(_BatchPart(slot, tokens, complete=len(tokens) == len(slot.missing)))
                room -= len(tokens)
        size = sum(len(part.tokens) for part in parts)
        if parts and (seconds := self._decode(parts)) and size >= _SHORTEST_SLICE:
            self._prompt_token_s = seconds / size

    def _next_slice(self, slot: Slot, room: int) -> list[int]:
        """Return a prompt's next tokens. An image's tile cannot join a batch, so it runs now."""
        missing, job, at = slot.missing, slot.task.job, len(slot.sequence.units)
        done = max(0, slot.sequence.cells - slot.cached)
        tile, fraction = missing[0], done / (done + cells(missing))
        if slot.prefilling:  # otherwise these are tokens that a grammar has forced
            stage: Literal["image", "text"] = "image" if isinstance(tile, Tile) else "text"
            job.post(PromptProgressed(job.id, stage, fraction))
        if isinstance(tile, Tile):
            self._prefill_tile(slot, tile)
            return []
        return _leading_tokens(
            missing[: min([room, *(stop - at for stop in slot.checkpoint_lengths if stop > at)])]
        )

    def _prefill_tile(self, slot: Slot, tile: Tile) -> None:
        assert self.model.projector, "only a projector makes tiles"
        context, sequence, started = self.model.context, slot.sequence, time.perf_counter()
        try:
            self.model.projector.decode(
                tile, context, sequence.number, sequence.position, sequence.owner
            )
        except Exception as error:
            _fail(slot, error)
            return
        sequence.extend([tile])
        sequence.unsaved_s += time.perf_counter() - started
        if len(sequence.units) in slot.checkpoint_lengths:
            sequence.checkpoint()
        slot.task.ended = not slot.missing

    def _decode(self, parts: list[_BatchPart]) -> float:
        """Decode a batch and advance each task. Return the seconds taken, or 0 if it failed."""
        context, runs = self.model.context, []
        parts = sorted(parts, key=lambda part: part.slot.sequence.number)
        for slot, tokens, draft, complete in parts:
            outputs = 1 + len(draft) if complete and not slot.task.prefill_only else 0
            runs.append(
                Run(slot.sequence.number, slot.sequence.position, [*tokens, *draft], outputs)
            )
        started = time.perf_counter()
        try:
            context.decode(runs)
        except Exception as error:
            for part in parts:
                _fail(part.slot, error)
            return 0.0
        seconds, end = time.perf_counter() - started, 0
        for part, run in zip(parts, runs, strict=True):
            end += len(run.tokens)
            part.slot.sequence.extend(run.tokens)
            part.slot.sequence.unsaved_s += seconds / len(parts)
            try:
                self._advance(part, range(end - run.outputs, end))
            except Exception as error:
                _fail(part.slot, error)
        return seconds

    def _advance(self, part: _BatchPart, rows: range) -> None:
        slot, task, sequence = part.slot, part.slot.task, part.slot.sequence
        if part.complete:
            slot.prefilling, known = False, len(task.units)
            task.consume(map(self.model.context.logits, rows), part.draft)
            sequence.rewind(known + common_prefix(part.draft, task.units[known:]), draft=True)
        if (task.ended and not task.prefill_only) or len(sequence.units) in slot.checkpoint_lengths:
            sequence.checkpoint()


def _leading_tokens(units: Sequence[int | Tile]) -> list[int]:
    """Return the tokens before the first tile."""
    return cast(list[int], list(takewhile(lambda unit: isinstance(unit, int), units)))


def _fail(slot: Slot, error: Exception) -> None:
    if isinstance(error, DeviceError):
        raise error  # the worker then ends all the work on this model
    slot.sequence.clear()  # a failed batch may be partly applied
    slot.task.job.fail(error)
