"""Puts together what a front needs to get replies."""

from collections.abc import Callable

from termchat.core.errors import TermchatError
from termchat.core.loading import ModelSpec
from termchat.retrieval.cache import RetrievalCache
from termchat.runtime.client import EngineClient, StartEngine
from termchat.runtime.events import ModelEvent, ModelReady
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_resolver import ModelResolver, ResolvedModel
from termchat.runtime.pump import EventPump
from termchat.runtime.recovery import CrashRecovery
from termchat.runtime.router import EngineRouter
from termchat.runtime.workspace import Workspace


class Runtime:
    """The engine, the pump that delivers its events, and a handle for each model in use."""

    def __init__(
        self, workspace: Workspace, start_engine: StartEngine | None = None, *, habits: bool = True
    ) -> None:
        """With `habits`, the model that was loaded last becomes the user's usual one."""
        self.workspace, self._habits = workspace, habits
        self.observer: Callable[[ModelEvent], object] = lambda _: None
        self.resolver = ModelResolver(workspace)
        self.recovery = CrashRecovery(workspace.folders.state)
        self._retrieval = RetrievalCache(workspace.cache)
        self.pump = EventPump()
        self.client = EngineClient(
            self.pump, start_engine or (lambda listener: EngineRouter(listener, workspace.cache))
        )
        self.models: dict[ModelSpec, ModelHandle] = {}

    def model(self, resolved: ResolvedModel) -> ModelHandle:
        """The same handle for the same file and load options. Nothing is loaded yet."""
        if resolved.spec not in self.models:
            handle = ModelHandle(
                resolved, self.client, self.recovery, self._retrieval, self._on_event
            )
            self.models[resolved.spec] = handle
        return self.models[resolved.spec]

    def starting_model(self, stored: str = "", *, flagged: bool = True) -> ModelHandle | None:
        """The one that the flags name, else the conversation's `stored` one, else the usual one.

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

    def close(self) -> None:
        """Stop every reply, free the models, and end the MCP servers."""
        self.observer = lambda _: None
        self.client.close()
        self.workspace.close()

    def _on_event(self, event: ModelEvent) -> None:
        if isinstance(event, ModelReady) and self._habits:
            self.resolver.note_use(event.info.name)
        self.observer(event)
