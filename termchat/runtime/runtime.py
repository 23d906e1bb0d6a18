"""Puts together what a front needs to get replies."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakSet

from termchat.core.errors import TermchatError
from termchat.core.loading import ModelSpec, RemoteModel
from termchat.core.protocol import Cancel, Command, Engine, Listener, Retune
from termchat.engine.thread import EngineThread
from termchat.retrieval.cache import RetrievalCache
from termchat.runtime import events
from termchat.runtime.client import EngineClient, StartEngine
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.recovery import CrashRecovery
from termchat.runtime.models.resolver import ModelResolver, ResolvedModel
from termchat.runtime.tasks import Tasks, Writes, in_thread
from termchat.runtime.workspace import Workspace
from termchat.system.cache import Cache


class Runtime:
    """The engine, a handle for each model in use, and the work that goes on in the background.

    It is used from one event loop, and so needs no locks.
    """

    def __init__(
        self,
        workspace: Workspace,
        start_engine: StartEngine | None = None,
        *,
        interactive: bool = False,
        remember_model: bool = False,
    ) -> None:
        """An `interactive` front has a person at it, who approves calls and inspects tokens.

        With `remember_model`, the model that was loaded last becomes the user's usual one.
        """
        self._remember_model = remember_model
        self.workspace, self.interactive = workspace, interactive
        self.observer: Callable[[events.RuntimeEvent], object] = lambda _: None
        self.resolver = ModelResolver(workspace)
        self.recovery = CrashRecovery(workspace.folders.state)
        self.client = EngineClient(start_engine or partial(_EngineRouter, cache=workspace.cache))
        self.tasks = Tasks(self._on_task_done)
        self.writes = Writes(self._on_task_done, patient=not interactive)
        self.models: dict[ModelSpec, ModelHandle] = {}
        self.embedding_turn = asyncio.Lock()
        """Held while some passages are embedded."""
        self.embedder_users = WeakSet[object]()
        self.embedder_expiry: asyncio.TimerHandle | None = None
        self._retrieval = RetrievalCache(workspace.cache)

    def model(self, resolved: ResolvedModel) -> ModelHandle:
        """Return the one handle for a file and its load options. Nothing is loaded yet."""
        if resolved.spec not in self.models:
            shared = (self.client, self.tasks, self.recovery, self._retrieval)
            self.models[resolved.spec] = ModelHandle(resolved, *shared, self._emit)
        return self.models[resolved.spec]

    def starting_model(self, stored: str = "", *, flagged: bool = True) -> ModelHandle | None:
        """Choose the model that the flags name, else the conversation's, else the usual one.

        A model that crashed its last load comes back only if it is named.
        """
        named = self.resolver.flagged(stored) if flagged else ""
        if not (name := named or stored or self.resolver.usual()):
            return None
        resolved = self.resolver.resolve(name)
        if not named and self.recovery.crashed(resolved.spec.name):
            problem = f"termchat crashed while loading {name}, so it was not loaded again."
            raise TermchatError("model", problem)
        return self.model(resolved)

    async def close(self) -> None:
        """Free the models, end all work but the writes, wait for those, and end the MCP servers."""
        self.observer = lambda _: None
        await self.client.close()
        await self.tasks.cancel()
        await self.writes.finish()
        with suppress(TermchatError):  # a copy that stays is no reason to fail
            await in_thread(self.workspace.library.remove_released)
        await in_thread(self.workspace.close)

    def _emit(self, event: events.RuntimeEvent) -> None:
        if isinstance(event, events.ModelReady) and self._remember_model:
            self.resolver.note_use(event.info.name)
        self.observer(event)

    def _on_task_done(self, error: TermchatError | None) -> None:
        self.observer(events.Failed(error) if error else events.Progressed())


class _EngineRouter:
    """Sends each command to the inference thread or to a remote. Each starts when first needed."""

    def __init__(self, listener: Listener, cache: Cache) -> None:
        self._listener, self._cache = listener, cache
        self._engines: dict[bool, Engine] = {}

    def submit(self, command: Command) -> None:
        if isinstance(command, Cancel | Retune):
            for engine in self._engines.values():
                engine.submit(command)
            return
        remote = isinstance(command.model, RemoteModel)
        if remote not in self._engines:
            self._engines[remote] = self._start(remote)
        self._engines[remote].submit(command)

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()

    def _start(self, remote: bool) -> Engine:
        if remote:
            from termchat.remote.engine import RemoteEngine

            return RemoteEngine(self._listener)
        return EngineThread(self._listener, self._cache)
