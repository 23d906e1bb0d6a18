"""Generates one reply."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest

import msgspec

from termchat.core.jobs import Job
from termchat.core.message import FinishReason, Timings, Usage
from termchat.core.protocol import (
    Generate,
    NoticeRaised,
    PromptAccepted,
    ReplyFinished,
    TokenGenerated,
)
from termchat.core.sampling import MAX_SEED
from termchat.engine.chat_model import ChatModel
from termchat.engine.native.logits import Logits
from termchat.engine.sampling.constraint import ReplyConstraint, ThinkingBudget
from termchat.engine.sampling.output_parser import Output, OutputParser
from termchat.engine.sampling.sampler import Sampler
from termchat.engine.scheduling.batching import LONGEST_DRAFT, Draft
from termchat.engine.scheduling.speculation import Speculator
from termchat.engine.scheduling.task import Task
from termchat.engine.units import cells
from termchat.system.cache import code_key, digest

_CODE = code_key(__name__)
_USUAL_REPLY = 256
_CALL_DROPPED = "The reply ended before its tool call was whole, so the call was dropped."


class _Recording(msgspec.Struct):
    """A finished reply to a deterministic request, as the cache keeps it."""

    events: list[TokenGenerated]
    reason: FinishReason
    count: int
    seed: int
    stop: str


class Generation(Task):
    """Samples tokens with a sampler of its own, and posts their text until the reply ends."""

    def __init__(self, model: ChatModel, job: Job, command: Generate) -> None:
        self._started = self._first_at = self._last_at = time.perf_counter()
        prompt, sampling = command.prompt, command.sampling
        built = model.prompts.build(prompt, sampling, job.check)
        super().__init__(job, prompt.owner, list(built.units))
        self._model, self._sampling = model, sampling
        self._load_s, model.load_s = model.load_s, 0.0
        self.reuse, self.repeatable = command.reuse, sampling.seed >= 0
        self.reserve = _USUAL_REPLY if sampling.max_tokens < 0 else sampling.max_tokens
        self.reserve = min(self.reserve, _USUAL_REPLY)
        self._seed = sampling.seed if sampling.seed >= 0 else secrets.randbelow(MAX_SEED + 1)
        self._usage, self._count = Usage(cells(built.units)), 0
        self._reason: FinishReason = "cancelled"

        bound = prompt.bound(sampling)
        self._parser = OutputParser(job.id, model.vocabulary, prompt, built, bound)
        self._constraint = None
        if bound or prompt.tools:
            tokenizer = model.grammar_tokenizer(self._parser.hidden)
            calls = self._parser.calls
            self._constraint = ReplyConstraint(tokenizer, calls, prompt, built, sampling)
        self._budget = ThinkingBudget(
            model.vocabulary, self._parser.calls.splitter, bound=bound, may_call=bool(prompt.tools)
        )
        self._may_think = prompt.think is not False
        self._speculator = Speculator(())
        self._sampler = Sampler(model.vocabulary, model.context.size, sampling, self._seed)
        job.post(PromptAccepted(job.id, self._usage.prompt_tokens, built.dropped))

        self._key, self._replayed, self._stop = "", False, ""
        self._events: list[TokenGenerated] = []
        if command.replay and sampling.deterministic and not prompt.tools:
            self._key = digest(_CODE, model.key, model.context.size, built, sampling, prompt.think)
            if recording := model.cache.load(self._key, msgspec.msgpack.Decoder(_Recording).decode):
                self._replay(recording)

    def begin(self, cached: int) -> None:
        self._usage = Usage(cells(self.units), cached)
        tokens = [unit for unit in self.units if isinstance(unit, int)]
        self._sampler.add_history(tokens)
        if self._model.longest_draft:
            self._speculator = Speculator(tokens)

    def draft(self) -> Draft:
        left = self._sampling.max_tokens - self._count - 1
        limit = min(self._model.longest_draft, LONGEST_DRAFT, left if left >= 0 else LONGEST_DRAFT)
        return self._speculator.draft(limit)

    def consume(self, rows: Iterable[Logits], draft: Iterable[int]) -> None:
        """Sample a token from each row of logits, for as long as the draft turns out right.

        A draft only decides which rows are computed ahead. Every token is drawn by the ordinary
        sampler, so the distribution stays as it is. Forced tokens need no logits: they are emitted
        at once, and decoded together.
        """
        if self._sampling.max_tokens == 0 or self._finished:
            self._reason, self.ended = "stop" if self._finished else "length", True
            return
        for logits, guess in zip_longest(rows, draft):
            token = self._forced()
            if token is None:
                token = self._sampler.sample(logits, self._constraint)
            self._append(token, logits)
            if self.ended or token != guess:
                break
        while not self.ended and (token := self._forced()) is not None:
            self._append(token, None)

    def result(self) -> ReplyFinished:
        rest = self._parser.flush(self._sampling)
        stop = self._stop or self._parser.stopped
        if rest.text or rest.thinking:
            self._post(rest)
        if self._parser.calls.block is not None and self._reason != "cancelled":
            self.job.post(NoticeRaised(self.job.id, _CALL_DROPPED))
        if self._key and self._reason != "cancelled" and not (self._replayed or self.job.retuned):
            recording = _Recording(self._events, self._reason, self._count, self._seed, stop)
            self._model.cache.write(self._key, self.owner, [msgspec.msgpack.encode(recording)])
        span = self._last_at - self._first_at
        speed = (self._count - 1) / span if span else 0.0
        waited = self._first_at - self._started
        timings = Timings(round(self._load_s, 3), round(waited, 3), round(speed, 1))
        usage = replace(self._usage, completion_tokens=self._count)
        return ReplyFinished(
            self.job.id, self._reason, usage, timings, self._seed, self._replayed, stop
        )

    def close(self) -> None:
        self._sampler.close()

    @property
    def _finished(self) -> bool:
        return bool(self._constraint and self._constraint.finished)

    def _forced(self) -> int | None:
        """Return any forced token. A grammar forces none under `n_probs`, which needs logits."""
        # Told not to think, some models open a block all the same.
        budget = self._sampling.think_budget if self._may_think else 0
        closing = self._budget.forced(-1 if self._parser.mid_character else budget)
        if closing is not None:
            return closing
        if not self._constraint or self._sampling.n_probs:
            return None
        return self._constraint.forced()

    def _append(self, token: int, logits: Logits | None) -> None:
        if reason := self._emit(token, logits):
            self._reason, self.ended = reason, True

    def _emit(self, token: int, logits: Logits | None) -> FinishReason | None:
        """Emit a token, and return the reason if the reply ends with it."""
        if token in self._model.vocabulary.endings:
            return "stop"
        self._last_at = time.perf_counter()
        if not self._count:
            self._first_at = self._last_at
        self._count += 1
        self.units.append(token)
        if self._model.longest_draft:
            self._speculator.add(token)
        self._sampler.add_history([token])
        for event in self._parser.write(token, logits, self._sampling):
            self._post(event)
        self._budget.accept()
        if self._constraint:
            self._constraint.accept(token)
        if (retuned := self.job.retuned) and retuned is not self._sampling:
            self._sampling = retuned
            self._sampler.tune(retuned)
        if self._parser.stopped or self._finished:
            return "stop"
        if 0 <= self._sampling.max_tokens <= self._count:
            return "length"
        if self._usage.prompt_tokens + self._count >= self._model.context.size:
            return "context"
        return "cancelled" if self.job.cancelled else None

    def _replay(self, recording: _Recording) -> None:
        self._first_at = self._last_at = time.perf_counter()
        for event in recording.events:
            self.job.post(replace(event, id=self.job.id))
        self._count, self._seed, self._reason = recording.count, recording.seed, recording.reason
        self._usage = replace(self._usage, cached_tokens=self._usage.prompt_tokens)
        self._stop, self._replayed, self.ended = recording.stop, True, True

    def _post(self, event: Output) -> None:
        if self._key and isinstance(event, TokenGenerated):
            self._events.append(event)
        self.job.post(event)
