"""Turns the engine's commands into work for the right model."""

import time
from collections import deque

from termchat.core import protocol as p
from termchat.core.errors import DeviceError, TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LocalModel
from termchat.engine.embedder import Embedder
from termchat.engine.embedding_model import EmbeddingModel
from termchat.engine.generation import Generation
from termchat.engine.loaded import LoadedModel
from termchat.engine.pool import ModelPool, Runner
from termchat.engine.preparation import Preparation
from termchat.engine.scheduler import Scheduler
from termchat.engine.scoring import Scoring
from termchat.engine.snapshots import BEFORE_EXIT_S, SnapshotWriter
from termchat.models.gguf.checks import wrong_kind
from termchat.system.cache import Cache


class Worker:
    """Lives on the inference thread, which alone touches native handles."""

    def __init__(self, cache: Cache) -> None:
        self._writer = SnapshotWriter(cache)
        self._pool = ModelPool(self._writer, self._report_freed)
        self._loads: dict[LocalModel, Job] = {}
        """The models that are wanted, in memory or not, each with the job that asked for it."""
        self._held: deque[Job] = deque()
        """The first waits for memory for its model, and the others for their turn."""

    @property
    def busy(self) -> bool:
        return bool(self._held) or any(runner.busy for runner in self._pool.runners)

    def accept(self, job: Job) -> None:
        self._held.append(job)
        self._start_held()

    def step(self) -> None:
        """One step for each model that has work."""
        for runner in self._pool.runners:
            if runner.busy:
                try:
                    runner.step()
                except Exception as error:  # not one task's fault, so none can be trusted
                    runner.fail_all(error)
                    if isinstance(error, DeviceError):
                        self._pool.free(runner.model.spec)
                if not runner.busy:
                    self._start_held()
        if self._held and self._held[0].cancelled:
            self._start_held()

    def idle_delay(self) -> float | None:
        """How long to wait for a command before calling `idle`."""
        if self.busy:
            return None
        delays = (each.model.snapshots.idle_delay(each.sequences) for each in self._pool.schedulers)
        return min((delay for delay in delays if delay is not None), default=None)

    def idle(self) -> None:
        for scheduler in self._pool.schedulers:
            scheduler.model.snapshots.save(scheduler.sequences)

    def close(self, deadline: float) -> None:
        self._start_held()  # all are cancelled by now
        self._loads.clear()
        self._pool.close(min(deadline, time.monotonic() + BEFORE_EXIT_S))
        self._writer.finish(deadline)

    def _start_held(self) -> None:
        while self._held:
            job = self._held[0]
            with job.guard():
                if not self._start(job):
                    return
            self._held.popleft()

    def _start(self, job: Job) -> bool:
        """False if the job has to wait."""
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
        if not isinstance(command, p.Load) and command.model not in self._loads:
            raise TermchatError("model", "No model is loaded. Choose one first.")
        if runner := self._pool.get(command.model, job):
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
            case p.Embed() if isinstance(runner, Embedder):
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


def _tokenized(model: LoadedModel | EmbeddingModel, command: p.Tokenize) -> p.Tokenized:
    vocabulary, content = model.vocabulary, command.content
    if isinstance(content, str):
        text = model.normalised(content) if isinstance(model, EmbeddingModel) else content
        content = tuple(vocabulary.tokenize(text, special=command.special, marked=command.marked))
    vocabulary.check(content, "tokens")
    return p.Tokenized(command.id, content, tuple(map(vocabulary.piece, content)))
