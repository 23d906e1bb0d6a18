"""Turns the engine's commands into work for the right model."""

import time
from collections import deque

from termchat.core import protocol as p
from termchat.core.errors import DeviceError, TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LocalModel
from termchat.engine.chat_model import ChatModel
from termchat.engine.embedding.embedder import EmbeddingRunner
from termchat.engine.embedding.model import EmbeddingModel
from termchat.engine.kv.snapshots import BEFORE_EXIT_S, SnapshotWriter
from termchat.engine.pool import ModelPool, Runner
from termchat.engine.scheduling.generation import Generation
from termchat.engine.scheduling.scheduler import Scheduler
from termchat.engine.scheduling.task import Preparation, Scoring
from termchat.models.gguf.checks import wrong_kind
from termchat.system.cache import Cache


class Worker:
    """Starts jobs and steps the models, on the inference thread, which owns every native handle."""

    def __init__(self, cache: Cache) -> None:
        self._writer = SnapshotWriter(cache)
        self._pool = ModelPool(self._writer, self._report_freed)
        self._loads: dict[LocalModel, Job] = {}
        """The `Load` job of each model that is wanted, whether it is in memory or not."""
        self._waiting: deque[Job] = deque()
        """Jobs yet to start. The first waits for memory for its model, and the rest behind it."""
        self._background: deque[Job] = deque()
        """Jobs that start only when there is no other work, since loading a model stalls it."""

    @property
    def busy(self) -> bool:
        queued = bool(self._waiting or self._background)
        return queued or any(runner.busy for runner in self._pool.runners)

    def accept(self, job: Job) -> None:
        (self._background if job.background else self._waiting).append(job)
        self._start_waiting()

    def step(self) -> None:
        """Step each model that has work once, but background work only if there is no other."""
        busy = [runner for runner in self._pool.runners if runner.busy]
        if self._background and not (busy or self._waiting):
            self._waiting.append(self._background.popleft())
            self._start_waiting()
        for runner in [runner for runner in busy if not _can_wait(runner)] or busy:
            if not runner.busy:  # a job that has just started has unloaded it
                continue
            try:
                runner.step()
            except Exception as error:  # not one task's fault, so none can be trusted
                runner.fail_all(error)
                if isinstance(error, DeviceError):
                    self._pool.free(runner.model.spec)
            if not runner.busy:
                self._start_waiting()
        if self._waiting and self._waiting[0].cancelled:
            self._start_waiting()

    def idle_delay(self) -> float | None:
        """Return how long to wait for a command before calling `idle`, or None for no limit."""
        if self.busy:
            return None
        delays = (scheduler.idle_delay() for scheduler in self._pool.schedulers)
        return min((delay for delay in delays if delay is not None), default=None)

    def idle(self) -> None:
        for scheduler in self._pool.schedulers:
            scheduler.idle()

    def close(self, deadline: float) -> None:
        self._waiting += self._background
        self._start_waiting()  # all are cancelled by now
        self._loads.clear()
        self._pool.close(min(deadline, time.monotonic() + BEFORE_EXIT_S))
        self._writer.finish(deadline)

    def _start_waiting(self) -> None:
        while self._waiting:
            job = self._waiting[0]
            with job.guard():
                if not self._start(job):
                    return
            self._waiting.popleft()

    def _start(self, job: Job) -> bool:
        """Start a job, or return False if it has to wait for memory."""
        command = job.command
        assert not isinstance(command, p.Cancel | p.Retune) and isinstance(
            command.model, LocalModel
        )
        if isinstance(command, p.Unload):
            self._pool.free(command.model)
            self._loads.pop(command.model, None)
            job.finish(p.ModelUnloaded(job.id))
            return True
        job.check()
        wanted = isinstance(command, p.Load) or command.model in self._loads
        if not (wanted or isinstance(command, p.Embed)):
            raise TermchatError("model", "No model is loaded. Choose one first.")
        if runner := self._pool.get(command.model, job, evict=wanted):
            self._perform(job, runner)
        return runner is not None

    def _perform(self, job: Job, runner: Runner) -> None:
        model = runner.model
        match command := job.command:
            case p.Load():
                self._loads[model.spec] = job
                job.finish(p.ModelLoaded(job.id, model.info))
            case p.Tokenize():
                job.finish(_tokenized(model, command))
            case p.Embed() if isinstance(runner, EmbeddingRunner):
                runner.add(job, command)
            case p.Embed():
                raise wrong_kind(model.spec.name, "chat")
            case _ if isinstance(runner, Scheduler):
                self._chat(job, runner)
            case _:
                raise wrong_kind(model.spec.name, "embedding")

    def _chat(self, job: Job, scheduler: Scheduler) -> None:
        model = scheduler.model
        match command := job.command:
            case p.Generate():
                scheduler.add(Generation(model, job, command))
            case p.Prepare():
                scheduler.add(Preparation(model, job, command))
            case p.Score():
                scheduler.add(Scoring(model, job, command))
            case p.Render():
                built = model.prompts.build(command.prompt, command.sampling, job.check)
                job.finish(p.PromptRendered(job.id, model.prompts.show(built.units)))
            case p.Measure(prompts=prompts, sampling=sampling):
                sizes = (model.prompts.size(prompt, sampling, job.check) for prompt in prompts)
                job.finish(p.PromptsMeasured(job.id, tuple(sizes)))

    def _report_freed(self, spec: LocalModel) -> None:
        if job := self._loads.get(spec):
            job.post(p.ModelUnloaded(job.id))


def _can_wait(runner: Runner) -> bool:
    return isinstance(runner, EmbeddingRunner) and runner.only_background


def _tokenized(model: ChatModel | EmbeddingModel, command: p.Tokenize) -> p.Tokenized:
    vocabulary, content = model.vocabulary, command.content
    if isinstance(content, str):
        text = model.normalised(content) if isinstance(model, EmbeddingModel) else content
        content = tuple(vocabulary.tokenize(text, special=command.special, marked=command.marked))
    vocabulary.check(content, "tokens")
    return p.Tokenized(command.id, content, tuple(map(vocabulary.piece, content)))
