"""Runs the server, from binding its address to releasing the model."""

import os
import socket

import uvicorn

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.runtime.runtime import Runtime
from termchat.runtime.turn.queue import RequestQueue
from termchat.server.access import AccessPolicy
from termchat.server.app import application
from termchat.server.residency import ResidentModel
from termchat.server.service import CompletionService

_GRACE_S = 2


def resolve(host: str) -> str:
    """Find the IP address that `host` stands for."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        problem = f"Cannot find the address {one_line(host, 80)}."
        raise TermchatError("setting", f"{problem} Check --host.") from error
    return str(min(found, key=lambda item: item[0] != socket.AF_INET)[4][0])


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        problem = f"Cannot listen on {address}, port {port}: {os.strerror(error.errno or 0)}."
        raise TermchatError("setting", f"{problem} Choose another --port or --host.") from error
    # asyncio sets this only on sockets of its own making; without it, tokens wait for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


class Server(uvicorn.Server):
    """uvicorn, with the runtime on its event loop."""

    def __init__(self, runtime: Runtime, access: AccessPolicy, capacity: int) -> None:
        self._runtime, self._queue = runtime, RequestQueue(capacity)
        self._service = CompletionService(runtime, self._queue, capacity)
        self._failure: TermchatError | None = None
        app = application(self._service, access, runtime.workspace.folders.models)
        config = uvicorn.Config(
            app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE_S,
        )
        super().__init__(config)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        """Serve until stopped. Raise if the model given with `-m` does not load."""
        super().run(sockets)
        if self._failure:
            raise self._failure

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if default := (models := self._service.models).default:
            resident = self._service.residency.resident(models.default_name, default)
            self._runtime.tasks.start(self._load_default(resident))
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._queue.close()  # first, so that each open request ends with a reason
        await self._runtime.close()
        await super().shutdown(sockets)

    async def _load_default(self, resident: ResidentModel) -> None:
        """End the server if its model does not load, unless a request has given that model up."""
        try:
            await resident.handle.load()
        except TermchatError as error:
            if not (self.should_exit or self._service.residency.is_dropped(resident)):
                self._failure, self.should_exit = error, True
