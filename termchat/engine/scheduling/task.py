"""Defines the work that the scheduler runs, with its two small kinds. `Generation` is the third."""

from collections.abc import Iterable
from dataclasses import replace

from termchat.core.errors import ContextOverflowError
from termchat.core.jobs import Job
from termchat.core.protocol import (
    Event,
    Prepare,
    PromptAccepted,
    PromptProgressed,
    ReplyScored,
    Score,
    TokenProbability,
)
from termchat.core.sampling import Sampling
from termchat.core.text import common_prefix
from termchat.engine.chat_model import ChatModel
from termchat.engine.native.logits import Logits
from termchat.engine.sampling.output_parser import Detokenizer
from termchat.engine.scheduling.batching import LONGEST_DRAFT, Draft
from termchat.engine.units import Unit, cells


class Task:
    """Work that needs its `units` decoded. Given the logits that follow, it adds units or ends."""

    reserve = 0
    """The cells that it expects to need beyond its units."""
    reuse = True
    """Whether it may start from what has been computed before."""
    repeatable = False
    """Whether its batches must have the same shapes each time, whatever they are found to cost."""
    prefill_only = False
    """Whether it needs no logits. Nobody waits for such a task, so it yields to any other."""

    def __init__(self, job: Job, owner: str, units: list[Unit]) -> None:
        self.job, self.owner, self.units = job, owner, units
        self.ended = False

    def align(self, units: list[Unit]) -> None:
        """Adopt `units`: the same text, split as in the sequence that the task is about to get."""
        self.units = units

    def begin(self, cached: int) -> None:
        """Start, in a sequence that already holds `cached` cells of the prompt."""

    def draft(self) -> Draft:
        return Draft()

    def consume(self, rows: Iterable[Logits], draft: Iterable[int]) -> None:
        """Use the logits that follow the last unit, and those that follow each drafted token."""
        self.ended = True

    def result(self) -> Event | None:
        """Return the last event, once the task has ended or was cancelled."""
        return None

    def close(self) -> None:
        """Free any native handles."""


class Preparation(Task):
    """Measures a message that is being typed, and prefills what more typing will not change."""

    prefill_only = True

    def __init__(self, model: ChatModel, job: Job, command: Prepare) -> None:
        prompt, draft = command.prompt, command.prompt.messages[-1]
        super().__init__(job, prompt.owner, [])
        costs = tuple(model.prompts.cost(file, job.check) for file in draft.attachments)
        try:
            built = model.prompts.build(prompt, command.sampling, job.check)
        except ContextOverflowError as error:
            job.post(PromptAccepted(job.id, error.needed, len(prompt.messages) - 1, costs))
        else:
            job.post(PromptAccepted(job.id, cells(built.units), built.dropped, costs))
            longer = (*prompt.messages[:-1], draft.revised(text=draft.text + "x"))
            probe = model.prompts.build_from(
                replace(prompt, messages=longer), built.dropped, command.sampling
            )
            self.units = built.units[: common_prefix(built.units, probe.units)]
        self.ended = not self.units

    def result(self) -> Event | None:
        return PromptProgressed(self.job.id, "text", 1.0)


class Scoring(Task):
    """Finds the probability of each token of a reply that has been written.

    It prefills the prompt up to the reply, then offers the reply's tokens as drafts that all hold.
    """

    def __init__(self, model: ChatModel, job: Job, command: Score) -> None:
        sampling = Sampling(max_tokens=1, reasoning_effort=command.reasoning_effort)
        built = model.prompts.build(command.prompt, sampling, job.check)
        super().__init__(job, command.prompt.owner, built.units)
        self._vocabulary, self._command = model.vocabulary, command
        self._detokenizer = Detokenizer(model.vocabulary)
        self._tokens: list[int] = []
        self._scored: list[TokenProbability] = []

    def align(self, units: list[Unit]) -> None:
        self.units, bytes_left = list(units), len(self._command.prompt.messages[-1].text.encode())
        while bytes_left > 0 and len(self.units) > 1 and isinstance(last := self.units[-1], int):
            self._tokens.insert(0, last)
            bytes_left -= len(self._vocabulary.piece(last))
            self.units.pop()

    def draft(self) -> Draft:
        ahead = self._tokens[len(self._scored) : -1][:LONGEST_DRAFT]
        return Draft(ahead, [1.0] * len(ahead))

    def consume(self, rows: Iterable[Logits], draft: Iterable[int]) -> None:
        detokenizer, scored = self._detokenizer, self._scored
        for logits, token in zip(rows, self._tokens[len(scored) :], strict=False):
            scored.append(
                detokenizer.probability(token, detokenizer.text(token), logits, self._command.top)
            )
            self.units.append(token)
        self.ended = len(scored) == len(self._tokens)
        if not self.ended:
            self.job.post(PromptProgressed(self.job.id, "text", len(scored) / len(self._tokens)))

    def result(self) -> Event | None:
        return ReplyScored(self.job.id, tuple(self._scored) if self.ended else ())
