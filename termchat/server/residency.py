"""Decides with what context each served model is loaded, and for how long it stays."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from termchat.core.conversation import now
from termchat.core.loading import LocalModel
from termchat.engine import hardware
from termchat.models.memory import fit
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.server.requests import ModelRequest

_FOREVER = timedelta(days=365 * 100)  # Ollama's clients take a date this far off to mean that


@dataclass(eq=False)
class ResidentModel:
    """A model that requests have named, with one size of context."""

    handle: ModelHandle
    keep_alive_s: float = math.inf
    timer: asyncio.TimerHandle | None = None

    @property
    def expires_at(self) -> datetime:
        left_s = self.keep_alive_s
        if self.timer:
            left_s = self.timer.when() - asyncio.get_running_loop().time()
        return now() + timedelta(seconds=min(left_s, _FOREVER.total_seconds()))

    def cancel_timer(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None


class Residency:
    """Applies `keep_alive` and `num_ctx`, which hold until an unload or another request's."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._residents: dict[str, ResidentModel] = {}
        self._users: Counter[ModelHandle] = Counter()

    @property
    def loaded(self) -> dict[str, ResidentModel]:
        return {
            name: resident for name, resident in self._residents.items() if resident.handle.info
        }

    def resident(self, name: str, resolved: ResolvedModel) -> ResidentModel:
        if name not in self._residents:
            self._residents[name] = ResidentModel(self._runtime.model(resolved))
        return self._residents[name]

    def is_dropped(self, resident: ResidentModel) -> bool:
        """Tell whether a request has had it unloaded, or replaced by one with a larger context."""
        return resident not in self._residents.values()

    @asynccontextmanager
    async def using(
        self, name: str, resolved: ResolvedModel, request: ModelRequest
    ) -> AsyncIterator[ModelHandle]:
        """Keep a model from being unloaded during the block. This does not load it."""
        if request.context:
            await self._enlarge(name, resolved, request.context)
        resident = self.resident(name, resolved)
        if request.keep_alive_s is not None:
            resident.keep_alive_s = request.keep_alive_s
        resident.cancel_timer()
        self._users += Counter([resident.handle])
        try:
            yield resident.handle
        finally:
            self._users -= Counter([resident.handle])
            self._release(name, resident.handle)

    async def _enlarge(self, name: str, resolved: ResolvedModel, wanted: int) -> None:
        if not isinstance(spec := resolved.spec, LocalModel) or spec.options.ctx:
            return  # the size that the user has chosen stands
        old = self.resident(name, resolved)
        size = await asyncio.to_thread(_larger_context, old.handle, wanted)
        if self._residents.get(name) is not old:  # replaced or unloaded meanwhile
            await self._enlarge(name, resolved, wanted)
        elif size:
            larger = replace(resolved, spec=replace(spec, options=replace(spec.options, ctx=size)))
            self._residents[name] = ResidentModel(self._runtime.model(larger), old.keep_alive_s)
            old.cancel_timer()
            self._release(name, old.handle)

    def _release(self, name: str, handle: ModelHandle) -> None:
        if self._users[handle]:
            return
        resident = self._residents.get(name)
        wanted = (
            resident and resident.handle is handle and (handle.info or handle.progress is not None)
        )
        if not (resident and wanted and resident.keep_alive_s):
            self._unload(name, handle)
        elif resident.keep_alive_s < math.inf:
            loop = asyncio.get_running_loop()
            resident.timer = loop.call_later(resident.keep_alive_s, self._unload, name, handle)

    def _unload(self, name: str, handle: ModelHandle) -> None:
        if name in self._residents and self._residents[name].handle is handle:
            del self._residents[name]
        handle.unload()
        self._runtime.models.pop(handle.spec, None)


def _larger_context(model: ModelHandle, wanted: int) -> int | None:
    """Return `wanted`, up to the size it was trained for, if that is an increase and fits."""
    entry, info, spec = model.resolved.entry, model.info, model.spec
    assert entry and isinstance(spec, LocalModel), "only local models are served"
    size = min(wanted, entry.header.context or wanted)
    if info and size <= info.context:
        return None
    files, memory = (entry.header, entry.projector), hardware.free_memory(spec.options.gpu_layers)
    current = info.context if info else fit.default_context(*files, spec.options, memory)
    if size <= current:
        return None
    held = fit.estimate(*files, spec.options, current) if info else 0
    needed = fit.estimate(*files, spec.options, size) - held
    return size if fit.verdict(needed, memory) == "fits" else None
