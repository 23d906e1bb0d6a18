"""Keeps several models loaded while they fit in memory."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.jobs import Job
from termchat.core.loading import LoadOptions, LocalModel
from termchat.engine import hardware
from termchat.engine.embedder import Embedder
from termchat.engine.embedding_model import EmbeddingModel
from termchat.engine.loaded import LoadedModel
from termchat.engine.placing import load_placed
from termchat.engine.scheduler import Scheduler
from termchat.engine.snapshots import BEFORE_UNLOADING_S, SnapshotWriter
from termchat.models.gguf import filenames
from termchat.models.gguf.adapters import adapters_in, check_adapter
from termchat.models.gguf.checks import CHAT, EMBEDDING, check_model
from termchat.models.gguf.header import Header
from termchat.models.memory import fit
from termchat.models.memory.offload import Offload

Runner = Scheduler | Embedder
"""What steps the work on one model."""


class _Resident(NamedTuple):
    runner: Runner
    needs: fit.Fit
    files: dict[Path, os.stat_result]
    """Those that are mapped into memory, as they were at the load."""

    @property
    def overwritten(self) -> bool:
        """To read a mapped file that has been cut short ends the process."""
        for path, then in self.files.items():
            with suppress(OSError):  # one that was deleted, or replaced whole, stays readable
                now = path.stat()
                changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
                if changed and os.path.samestat(now, then):
                    return True
        return False


class ModelPool:
    """Loads on demand, and frees the least recently used model that has no work."""

    def __init__(self, writer: SnapshotWriter, freed: Callable[[LocalModel], None]) -> None:
        self._writer, self._freed = writer, freed
        self._residents: dict[LocalModel, _Resident] = {}
        """The least recently used first."""

    @property
    def runners(self) -> list[Runner]:
        return [resident.runner for resident in self._residents.values()]

    @property
    def schedulers(self) -> list[Scheduler]:
        return [runner for runner in self.runners if isinstance(runner, Scheduler)]

    def get(self, spec: LocalModel, job: Job) -> Runner | None:
        """None while the memory that the model needs is held by others that are at work."""
        if spec in self._idle() and self._residents[spec].overwritten:
            self.free(spec)
        resident = self._residents.pop(spec, None)
        if resident is None:
            headers = check_model(spec.path, spec.mmproj, EMBEDDING if spec.embedding else CHAT)
            for adapter in adapters_in(spec.options):
                check_adapter(adapter.path, headers[0])
            if (needs := self._make_room(spec, headers)) is None:
                return None
            job.check()
            mapped = filenames.shards(spec.path) if spec.options.mmap else []
            files = {path: path.stat() for path in mapped}
            resident = _Resident(self._load(spec, headers, job), needs, files)
        self._residents[spec] = resident
        return resident.runner

    def free(self, spec: LocalModel, within_s: float = BEFORE_UNLOADING_S) -> None:
        if resident := self._residents.pop(spec, None):
            runner = resident.runner
            try:
                if isinstance(runner, Embedder):
                    runner.fail_all(TermchatError("model", f"{spec.name} was unloaded. Try again."))
                else:
                    for task in runner.tasks:
                        task.job.cancelled = True
                    runner.reap()
                    runner.model.snapshots.save(runner.sequences, within_s)
            finally:
                runner.model.close()
                self._freed(spec)

    def close(self, deadline: float) -> None:
        for spec in reversed(list(self._residents)):
            self.free(spec, deadline - time.monotonic())

    def _load(self, spec: LocalModel, headers: tuple[Header, Header | None], job: Job) -> Runner:
        def for_chat(options: LoadOptions, offload: Offload) -> LoadedModel:
            return LoadedModel(spec, headers, options, offload, self._writer, job)

        def for_embedding(options: LoadOptions, offload: Offload) -> EmbeddingModel:
            return EmbeddingModel(spec, headers[0], options, offload, job)

        if spec.embedding:
            return Embedder(load_placed(spec, headers, job, for_embedding))
        return Scheduler(load_placed(spec, headers, job, for_chat))

    def _make_room(self, spec: LocalModel, headers: tuple[Header, Header | None]) -> fit.Fit | None:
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
            if not (idle := self._idle()):
                return None
            self.free(idle[0])

    def _idle(self) -> list[LocalModel]:
        return [spec for spec, resident in self._residents.items() if not resident.runner.busy]
