"""Keeps several models loaded while they fit in memory."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import NoMemoryError, TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LocalModel
from termchat.core.protocol import NoticeRaised
from termchat.engine import hardware
from termchat.engine.chat_model import ChatModel
from termchat.engine.embedding.embedder import EmbeddingRunner
from termchat.engine.embedding.model import EmbeddingModel
from termchat.engine.kv.snapshots import BEFORE_UNLOADING_S, SnapshotWriter
from termchat.engine.native import library
from termchat.engine.scheduling.scheduler import Scheduler
from termchat.models.gguf import filenames
from termchat.models.gguf.adapters import adapters_in, check_adapter
from termchat.models.gguf.checks import CHAT, EMBEDDING, check_model
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.free import measure_memory
from termchat.models.memory.offload import Offload, attempts, shortfall
from termchat.system.memory import return_freed_memory

Runner = Scheduler | EmbeddingRunner
"""Steps all the work on one model."""
_NO_GPU = "llama.cpp finds no GPU, so the model runs on the CPU. termchat doctor says more."


class _Resident(NamedTuple):
    runner: Runner
    needs: fit.Fit
    files: dict[Path, os.stat_result]
    """The state at load time of each file that is mapped into memory."""

    @property
    def overwritten(self) -> bool:
        """Whether a mapped file has changed. Reading one that was cut short ends the process."""
        for path, then in self.files.items():
            with suppress(OSError):  # one that was deleted, or replaced whole, stays readable
                now = path.stat()
                changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
                if changed and os.path.samestat(now, then):
                    return True
        return False


class ModelPool:
    """Loads models on demand, making room by freeing the least recently used idle one."""

    def __init__(self, writer: SnapshotWriter, freed: Callable[[LocalModel], None]) -> None:
        self._writer, self._freed = writer, freed
        self._residents: dict[LocalModel, _Resident] = {}
        """The loaded models, least recently used first."""

    @property
    def runners(self) -> list[Runner]:
        return [resident.runner for resident in self._residents.values()]

    @property
    def schedulers(self) -> list[Scheduler]:
        return [runner for runner in self.runners if isinstance(runner, Scheduler)]

    def get(self, spec: LocalModel, job: Job, *, evict: bool) -> Runner | None:
        """Return a model's runner, loading it. Return None while busy models hold the memory.

        Without `evict`, it is an error if the model does not fit beside the others.
        """
        if spec in self._idle() and self._residents[spec].overwritten:
            self.free(spec)
        resident = self._residents.pop(spec, None)
        if resident is None:
            headers = check_model(spec.path, spec.mmproj, EMBEDDING if spec.embedding else CHAT)
            for adapter in adapters_in(spec.options):
                check_adapter(adapter.path, headers[0])
            if (needs := self._make_room(spec, headers, evict)) is None:
                return None
            job.check()
            mapped = filenames.shards(spec.path) if spec.options.mmap else []
            files = {path: path.stat() for path in mapped}
            resident = _Resident(
                _load_with_fallback(spec, headers, self._writer, job), needs, files
            )
        self._residents[spec] = resident
        return resident.runner

    def free(self, spec: LocalModel, within_s: float = BEFORE_UNLOADING_S) -> None:
        if resident := self._residents.pop(spec, None):
            runner = resident.runner
            try:
                if isinstance(runner, EmbeddingRunner):
                    runner.fail_all(TermchatError("model", f"{spec.name} was unloaded. Try again."))
                else:
                    for task in runner.tasks:
                        task.job.cancelled = True
                    runner.reap()
                    runner.model.snapshots.save(runner.sequences, within_s)
            finally:
                runner.model.close()
                return_freed_memory()
                self._freed(spec)

    def close(self, deadline: float) -> None:
        for spec in reversed(list(self._residents)):
            self.free(spec, deadline - time.monotonic())

    def _make_room(
        self, spec: LocalModel, headers: tuple[Header, Header | None], evict: bool
    ) -> fit.Fit | None:
        for other in self._idle():
            if other.path == spec.path:  # the same file with other options
                self.free(other)
        while True:
            loaded = [(other.options, each.needs) for other, each in self._residents.items()]
            needs, fits = fit.assess_beside(
                *headers, spec.options, loaded, hardware.free_memory(spec.options.gpu_layers)
            )
            if fits or not loaded:
                return needs
            if not evict:
                problem = f"There is not enough memory for {spec.name} beside the chat model."
                raise NoMemoryError("model", f"{problem} Close other programs, or lower --ctx.")
            if not (idle := self._idle()):
                return None
            self.free(idle[0])

    def _idle(self) -> list[LocalModel]:
        return [spec for spec, resident in self._residents.items() if not resident.runner.busy]


def _load_with_fallback(
    spec: LocalModel, headers: tuple[Header, Header | None], writer: SnapshotWriter, job: Job
) -> Runner:
    """Load a model, and try again with less of it on the GPU while memory is what it lacks."""
    library.start()
    started, asked, header = time.perf_counter(), spec.options.gpu_layers, headers[0]
    gpus = hardware.gpus(asked)
    if asked > 0 and not gpus:
        job.post(NoticeRaised(job.id, _NO_GPU))
    memory = measure_memory(gpus)
    options = fit.resolve_options(*headers, spec.options, memory)
    every = len(header.layer_sizes) + 1
    wanted = (every if asked < 0 else min(asked, every)) if gpus else 0
    first = Offload(wanted)
    if asked < 0 and any(gpu.total for gpu in gpus):  # some drivers do not say what they have
        first = fit.plan_offload(*headers, options, options.ctx, memory)
    for offload in attempts(replace(first, gpus=tuple(g.name for g in gpus)), header.expert_sizes):
        library.pop_errors()
        try:
            model = (
                EmbeddingModel(spec, header, options, offload, job)
                if spec.embedding
                else ChatModel(spec, headers, options, offload, writer, job)
            )
            break
        except TermchatError as error:
            job.check()  # a load that was stopped fails too
            if not (offload.layers and isinstance(error, NoMemoryError)):
                raise
    if notice := shortfall(offload, wanted, every):
        job.post(NoticeRaised(job.id, notice))
    model.load_s = time.perf_counter() - started
    return EmbeddingRunner(model) if isinstance(model, EmbeddingModel) else Scheduler(model)
