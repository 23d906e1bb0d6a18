"""Keeps several models loaded while they fit in memory."""

import time
from collections.abc import Callable
from typing import NamedTuple

from termchat.core.jobs import Job
from termchat.core.loading import LocalModel
from termchat.engine.loaded import load
from termchat.engine.scheduler import Scheduler
from termchat.engine.snapshots import BEFORE_UNLOADING_S, SnapshotWriter
from termchat.models import fit
from termchat.models.checks import check_model
from termchat.models.header import Header


class _Resident(NamedTuple):
    scheduler: Scheduler
    needs: fit.Fit


class ModelPool:
    """Loads on demand, and frees the least recently used model that has no work."""

    def __init__(self, writer: SnapshotWriter, freed: Callable[[LocalModel], None]) -> None:
        self._writer, self._freed = writer, freed
        self._residents: dict[LocalModel, _Resident] = {}
        """The least recently used first."""

    @property
    def schedulers(self) -> list[Scheduler]:
        return [resident.scheduler for resident in self._residents.values()]

    def get(self, spec: LocalModel, job: Job) -> Scheduler | None:
        """None while the memory that the model needs is held by others that are at work."""
        resident = self._residents.pop(spec, None)
        if resident is None:
            headers = check_model(spec.path, spec.mmproj)
            if (needs := self._make_room(spec, headers)) is None:
                return None
            job.check()
            resident = _Resident(Scheduler(load(spec, headers, self._writer, job)), needs)
        self._residents[spec] = resident
        return resident.scheduler

    def free(self, spec: LocalModel, within_s: float = BEFORE_UNLOADING_S) -> None:
        if resident := self._residents.pop(spec, None):
            scheduler = resident.scheduler
            try:
                for task in scheduler.tasks:
                    task.job.cancelled = True
                scheduler.reap()
                scheduler.model.snapshots.save(scheduler.sequences, within_s)
            finally:
                scheduler.model.close()
                self._freed(spec)

    def close(self, deadline: float) -> None:
        for spec in reversed(list(self._residents)):
            self.free(spec, deadline - time.monotonic())

    def _make_room(self, spec: LocalModel, headers: tuple[Header, Header | None]) -> fit.Fit | None:
        for other in self._idle():
            if other.path == spec.path:  # the same file with other options
                self.free(other)
        while True:
            loaded = [(other.options, each.needs) for other, each in self._residents.items()]
            needs, fits = fit.beside(*headers, spec.options, loaded, fit.free_memory())
            if fits or not loaded:
                return needs
            if not (idle := self._idle()):
                return None
            self.free(idle[0])

    def _idle(self) -> list[LocalModel]:
        return [spec for spec, resident in self._residents.items() if not resident.scheduler.busy]
