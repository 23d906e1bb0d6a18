"""Carries out the engine's commands, one at a time."""

import time

from termchat.core.errors import TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LocalModel, ModelSpec
from termchat.core.protocol import (
    Generate,
    Load,
    ModelLoaded,
    ModelUnloaded,
    Prepare,
    PromptRendered,
    Render,
    ReplyScored,
    Score,
    Unload,
)
from termchat.core.sampling import Sampling
from termchat.engine import prefill, snapshots
from termchat.engine.generation import Generation
from termchat.engine.loaded import LoadedModel, load
from termchat.system.cache import Cache


class Worker:
    """Lives on the inference thread, which alone touches native handles."""

    def __init__(self, cache: Cache) -> None:
        self._writer = snapshots.SnapshotWriter(cache)
        self._loaded: LoadedModel | None = None
        self._load: Job | None = None
        self._load_s = 0.0

    def perform(self, job: Job) -> None:
        match command := job.command:
            case Load(model=LocalModel() as spec):
                self._unload(snapshots.BEFORE_A_REQUEST_S)
                job.check()
                started = time.perf_counter()
                self._loaded = load(spec, self._writer, job)
                self._load, self._load_s = job, time.perf_counter() - started
                job.post(ModelLoaded(job.id, self._loaded.info))
            case Unload():
                if self._loaded and self._loaded.spec == command.model:
                    self._unload(snapshots.BEFORE_PREPARING_S)
                job.post(ModelUnloaded(job.id))
            case Generate():
                load_s, self._load_s = self._load_s, 0.0
                job.post(Generation(self._model(job, command.model), job, command, load_s).run())
            case Prepare():
                prefill.prepare(self._model(job, command.model), job, command)
            case Score():
                job.post(
                    ReplyScored(
                        job.id, prefill.score(self._model(job, command.model), job, command)
                    )
                )
            case Render():
                prompts = self._model(job, command.model).prompts
                text = prompts.show(prompts.build(command.prompt, Sampling(), job.check).units)
                job.post(PromptRendered(job.id, text))

    def idle_delay(self) -> float | None:
        """How long to wait for a command before calling `idle`."""
        return self._loaded.snapshots.idle_delay() if self._loaded else None

    def idle(self) -> None:
        if self._loaded:
            self._loaded.snapshots.save()

    def close(self, deadline: float) -> None:
        self._unload(min(snapshots.BEFORE_EXIT_S, deadline - time.monotonic()))
        self._writer.finish(deadline)

    def _model(self, job: Job, spec: ModelSpec) -> LoadedModel:
        job.check()
        if self._loaded is None or self._loaded.spec != spec:
            raise TermchatError("model", "No model is loaded. Choose one first.")
        if self._loaded.projector:
            self._loaded.projector.forget_files()
        return self._loaded

    def _unload(self, within_s: float) -> None:
        if self._loaded:
            model, self._loaded = self._loaded, None
            try:
                model.snapshots.save(within_s)
            finally:
                model.close()
            if self._load:
                self._load.post(ModelUnloaded(self._load.id))
