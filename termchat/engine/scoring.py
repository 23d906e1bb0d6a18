"""Finds the probability of each token of a reply that has been written."""

from collections.abc import Iterable

from termchat.core.jobs import Job
from termchat.core.protocol import Event, PromptProgressed, ReplyScored, Score, TokenProbability
from termchat.core.sampling import Sampling
from termchat.engine.batching import LONGEST_DRAFT, Draft
from termchat.engine.loaded import LoadedModel
from termchat.engine.logits import Logits
from termchat.engine.output_parser import Detokenizer
from termchat.engine.task import Task
from termchat.engine.units import Unit


class Scoring(Task):
    """Reads the prompt up to the reply, then offers the reply's tokens as drafts that all hold."""

    def __init__(self, model: LoadedModel, job: Job, command: Score) -> None:
        sampling = Sampling(max_tokens=1, reasoning_effort=command.reasoning_effort)
        built = model.prompts.build(command.prompt, sampling, job.check)
        super().__init__(job, command.prompt.owner, built.units)
        self._vocabulary, self._command = model.vocabulary, command
        self._detokenizer = Detokenizer(model.vocabulary)
        self._tokens: list[int] = []
        self._scored: list[TokenProbability] = []

    def align(self, units: list[Unit]) -> None:
        self.units, unspelt = list(units), len(self._command.prompt.messages[-1].text.encode())
        while unspelt > 0 and len(self.units) > 1 and isinstance(last := self.units[-1], int):
            self._tokens.insert(0, last)
            unspelt -= len(self._vocabulary.piece(last))
            self.units.pop()

    def draft(self) -> Draft:
        ahead = self._tokens[len(self._scored) : -1][:LONGEST_DRAFT]
        return Draft(ahead, [1.0] * len(ahead))

    def take(self, rows: Iterable[Logits], draft: Iterable[int]) -> None:
        reader, scored = self._detokenizer, self._scored
        for logits, token in zip(rows, self._tokens[len(scored) :], strict=False):
            scored.append(reader.probability(token, reader.text(token), logits, self._command.top))
            self.units.append(token)
        self.ended = len(scored) == len(self._tokens)
        if not self.ended:
            self.job.post(PromptProgressed(self.job.id, "text", len(scored) / len(self._tokens)))

    def result(self) -> Event | None:
        return ReplyScored(self.job.id, tuple(self._scored) if self.ended else ())
