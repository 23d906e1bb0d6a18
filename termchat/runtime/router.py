"""One engine in front of two: the inference thread, and remote endpoints."""

from termchat.core.loading import RemoteModel
from termchat.core.protocol import Cancel, Command, Engine, Listener, Retune
from termchat.engine.thread import EngineThread
from termchat.system.cache import Cache


class EngineRouter:
    """Sends each command to the engine for its model. Neither starts until it is needed."""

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
