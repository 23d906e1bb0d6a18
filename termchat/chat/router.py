"""One engine in front of two: the inference thread, and a remote endpoint."""

from termchat.core.loading import RemoteModel
from termchat.core.protocol import Cancel, Command, Engine, Listener, Load, Retune, Unload
from termchat.engine.thread import EngineThread
from termchat.system.cache import Cache


class Router:
    """Sends each command to the engine of the last `Load`. Neither starts until it is needed."""

    def __init__(self, listener: Listener, cache: Cache) -> None:
        self._listener, self._cache = listener, cache
        self._engines: dict[bool, Engine] = {}
        self._remote = False

    def submit(self, command: Command) -> None:
        if isinstance(command, Cancel | Retune):
            for engine in self._engines.values():
                engine.submit(command)
            return
        if isinstance(command, Load) and isinstance(command.model, RemoteModel) != self._remote:
            if previous := self._engines.get(self._remote):
                previous.submit(Unload(-command.id))  # an id that nobody is waiting on
            self._remote = not self._remote
        if self._remote not in self._engines:
            self._engines[self._remote] = self._start()
        self._engines[self._remote].submit(command)

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()

    def _start(self) -> Engine:
        if self._remote:
            from termchat.remote.engine import RemoteEngine

            return RemoteEngine(self._listener)
        return EngineThread(self._listener, self._cache)
