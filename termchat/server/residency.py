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
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.server.requests import ModelRequest

_FOREVER = timedelta(days=365 * 100)  # Ollama's clients take a date this far off to mean that


@dataclass(eq=False)
class ServedModel:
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
    """A request's `keep_alive` and `num_ctx` hold until the model is unloaded, or another's do."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._served: dict[str, ServedModel] = {}
        self._users: Counter[ModelHandle] = Counter()

    @property
    def loaded(self) -> dict[str, ServedModel]:
        return {name: served for name, served in self._served.items() if served.handle.info}

    def served(self, name: str, resolved: ResolvedModel) -> ServedModel:
        if name not in self._served:
            self._served[name] = ServedModel(self._runtime.model(resolved))
        return self._served[name]

    def is_dropped(self, served: ServedModel) -> bool:
        """Whether a request has had it unloaded, or replaced by one with a larger context."""
        return served not in self._served.values()

    @asynccontextmanager
    async def using(
        self, name: str, resolved: ResolvedModel, request: ModelRequest
    ) -> AsyncIterator[ModelHandle]:
        """The model is not unloaded during the block. It is not loaded for it, either."""
        if request.context:
            await self._enlarge(name, resolved, request.context)
        served = self.served(name, resolved)
        if request.keep_alive_s is not None:
            served.keep_alive_s = request.keep_alive_s
        served.cancel_timer()
        self._users += Counter([served.handle])
        try:
            yield served.handle
        finally:
            self._users -= Counter([served.handle])
            self._release(name, served.handle)

    async def _enlarge(self, name: str, resolved: ResolvedModel, wanted: int) -> None:
        if not isinstance(spec := resolved.spec, LocalModel) or spec.options.ctx:
            return  # the size that the user has chosen stands
        old = self.served(name, resolved)
        size = await asyncio.to_thread(_larger_context, old.handle, wanted)
        if self._served.get(name) is not old:  # replaced or unloaded meanwhile
            await self._enlarge(name, resolved, wanted)
        elif size:
            larger = replace(resolved, spec=replace(spec, options=replace(spec.options, ctx=size)))
            self._served[name] = ServedModel(self._runtime.model(larger), old.keep_alive_s)
            old.cancel_timer()
            self._release(name, old.handle)

    def _release(self, name: str, handle: ModelHandle) -> None:
        if self._users[handle]:
            return
        served = self._served.get(name)
        wanted = served and served.handle is handle and (handle.info or handle.progress is not None)
        if not (served and wanted and served.keep_alive_s):
            self._unload(name, handle)
        elif served.keep_alive_s < math.inf:
            loop = asyncio.get_running_loop()
            served.timer = loop.call_later(served.keep_alive_s, self._unload, name, handle)

    def _unload(self, name: str, handle: ModelHandle) -> None:
        if name in self._served and self._served[name].handle is handle:
            del self._served[name]
        handle.unload()
        self._runtime.models.pop(handle.spec, None)


def _larger_context(model: ModelHandle, wanted: int) -> int | None:
    """`wanted`, or as much as the model was trained for, if that is more than it has and fits."""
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
