"""Writes one reply."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from termchat.core.errors import StoppedError
from termchat.core.jobs import Job
from termchat.core.message import FinishReason, Timings, Usage
from termchat.core.protocol import (
    Generate,
    PromptAccepted,
    ReplyFinished,
    TokenGenerated,
)
from termchat.core.sampling import MAX_SEED
from termchat.core.thinking import ThinkingSplitter
from termchat.engine import prefill, replay, snapshots
from termchat.engine.loaded import LoadedModel
from termchat.engine.logits import Logits
from termchat.engine.output_parser import OutputParser
from termchat.engine.sampler import Sampler
from termchat.engine.speculation import Speculator
from termchat.engine.units import cells
from termchat.system.cache import digest


class Generation:
    """Reads a prompt, then samples tokens and posts their text until the reply ends."""

    def __init__(self, model: LoadedModel, job: Job, command: Generate, load_s: float) -> None:
        self._model, self._job, self._command, self._load_s = model, job, command, load_s
        self._started = self._first_at = self._last_at = time.perf_counter()
        self._sampling = command.sampling
        seed = command.sampling.seed
        self._seed = seed if seed >= 0 else secrets.randbelow(MAX_SEED + 1)
        self._events: list[TokenGenerated] = []
        self._count = 0
        self._built = model.prompts.build(command.prompt, command.sampling, job.check)
        self._usage = Usage(prompt_tokens=cells(self._built.units))

    def run(self) -> ReplyFinished:
        model, command = self._model, self._command
        replayable = command.replay and command.sampling.deterministic
        key = digest("reply", model.key, model.context.size, self._built, command.sampling)
        if replayable and (recording := replay.recall(model.cache, key, command.id)):
            return self._replay(recording)
        sampler = Sampler(model.vocabulary, model.context.size, self._sampling, self._seed)
        with closing(sampler):
            self._accept()
            try:
                self._read_prompt(sampler)
                reason = self._write(sampler)
            except StoppedError:
                reason = "cancelled"
        if replayable and reason != "cancelled" and not self._job.retuned:
            recording = replay.Recording(self._events, reason, self._count, self._seed)
            replay.record(model.cache, key, command.prompt.owner, recording)
        return self._finished(reason)

    def _accept(self) -> None:
        job, built = self._job, self._built
        job.post(PromptAccepted(job.id, self._usage.prompt_tokens, built.dropped))

    def _replay(self, recording: replay.Recording) -> ReplyFinished:
        self._accept()
        self._first_at = self._last_at = time.perf_counter()
        for event in recording.tokens:
            self._job.post(event)
        self._count, self._seed = recording.count, recording.seed
        self._usage = replace(self._usage, cached_tokens=self._usage.prompt_tokens)
        return replace(self._finished(recording.reason), replayed=True)

    def _read_prompt(self, sampler: Sampler) -> None:
        model, prompt = self._model, self._command.prompt
        units = prefill.turn_to(model, prompt, self._built.units, snapshots.BEFORE_A_REQUEST_S)
        if not self._command.reuse:
            model.memory.clear()
            units = self._built.units
        cached = prefill.read(model, self._job, prompt, units)
        self._usage = Usage(cells(units), cached)
        sampler.remember(self._text_tokens())

    def _write(self, sampler: Sampler) -> FinishReason:
        writer = OutputParser(self._job.id, self._model.vocabulary, self._splitter())
        reason: FinishReason = "length"
        if self._sampling.max_tokens != 0:
            for token, logits in self._tokens(sampler):
                if ended := self._take(token, logits, writer, sampler):
                    reason = ended
                    break
        rest = writer.flush(self._sampling)
        if rest.text or rest.thinking:
            self._post(rest)
        self._model.memory.checkpoint()
        return reason

    def _take(
        self, token: int, logits: Logits, writer: OutputParser, sampler: Sampler
    ) -> FinishReason | None:
        """Emit a token, and say why the reply ends with it, if it does."""
        if token in self._model.vocabulary.endings:
            return "stop"
        self._last_at = time.perf_counter()
        if not self._count:
            self._first_at = self._last_at
        self._count += 1
        self._post(writer.write(token, logits, self._sampling))
        if (retuned := self._job.retuned) and retuned is not self._sampling:
            self._sampling = retuned
            sampler.tune(retuned)
        if writer.stopped:
            return "stop"
        if 0 <= self._sampling.max_tokens <= self._count:
            return "length"
        if self._usage.prompt_tokens + self._count >= self._model.context.size:
            return "context"
        return "cancelled" if self._job.cancelled else None

    def _tokens(self, sampler: Sampler) -> Iterator[tuple[int, Logits]]:
        """Sampled tokens, without end.

        A draft only decides which rows of logits are computed ahead. Every token is drawn by the
        ordinary sampler, so speculation leaves the distribution as it is.
        """
        memory, context = self._model.memory, self._model.context
        speculator = Speculator(self._text_tokens() if self._model.speculates else ())
        draft: list[int] = []
        while True:
            accepted = 0
            while True:
                logits = context.logits(accepted if draft else -1)
                token = sampler.sample(logits)
                speculator.add(token)
                yield token, logits
                if draft[accepted : accepted + 1] != [token]:
                    break
                accepted += 1
            if draft:
                speculator.judge(len(draft), accepted)
                memory.rewind(len(memory.units) - len(draft) + accepted)
            room = min(context.batch, context.size - memory.cells) - 1
            draft = speculator.draft(room) if self._model.speculates else []
            memory.append([token, *draft], outputs=1 + len(draft))

    def _text_tokens(self) -> list[int]:
        return [unit for unit in self._model.memory.units if isinstance(unit, int)]

    def _splitter(self) -> ThinkingSplitter:
        splitter = ThinkingSplitter(thinking=self._built.thinking, answering=self._built.answering)
        if self._built.thinking and self._command.prompt.messages[-1].thinking:
            splitter.resume_thinking()
        return splitter

    def _post(self, event: TokenGenerated) -> None:
        if self._command.replay:
            self._events.append(event)
        self._job.post(event)

    def _finished(self, reason: FinishReason) -> ReplyFinished:
        span = self._last_at - self._first_at
        speed = (self._count - 1) / span if span else 0.0
        waited = self._first_at - self._started
        timings = Timings(round(self._load_s, 3), round(waited, 3), round(speed, 1))
        usage = replace(self._usage, completion_tokens=self._count)
        return ReplyFinished(self._job.id, reason, usage, timings, self._seed)
