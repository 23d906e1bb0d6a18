"""Runs the server, from binding its address to releasing the model."""

import asyncio
import os
import socket
from collections.abc import Callable

import uvicorn

from termchat.chat.lending import Lender, Order, UnavailableError
from termchat.chat.link import Link
from termchat.chat.workspace import Workspace
from termchat.core.errors import TermchatError
from termchat.core.protocol import Engine, Event, Listener, NoticeRaised, RequestFailed
from termchat.core.text import one_line
from termchat.server.access import AccessPolicy
from termchat.server.app import application
from termchat.server.replies import CompletionService
from termchat.server.served_models import ServedModels

_GRACE_S = 2


def resolve(host: str) -> str:
    """The IP address that `host` stands for."""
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
    def __init__(
        self,
        workspace: Workspace,
        access: AccessPolicy,
        start_engine: Callable[[Listener], Engine],
        capacity: int,
        notify: Callable[[str], None],
    ) -> None:
        self._offers, self._notify = ServedModels(workspace), notify
        self._link = Link(start_engine)
        self._lender = Lender(self._link, capacity)
        self._failure: TermchatError | None = None
        app = application(
            CompletionService(self._offers, self._lender), access, workspace.folders.models
        )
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
        """Serve until stopped. Raises if the model given with `-m` does not load."""
        super().run(sockets)
        if self._failure:
            raise self._failure

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        self._link.wake = lambda: loop.call_soon_threadsafe(self._woken)
        if self._offers.default:
            self._lender.lend(Order(self._offers.default), self._on_first_load)
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._link.wake = lambda: None
        self._lender.close()  # first, so that each open request ends with a reason
        await super().shutdown(sockets)

    def _woken(self) -> None:
        if delay := self._link.rest_s:
            asyncio.get_running_loop().call_later(delay, self._link.pump)
        else:  # not through a timer, which a later request could overtake
            self._link.pump()

    def _on_first_load(self, event: Event) -> None:
        match event:
            case NoticeRaised(message=message):
                self._notify(message)
            case RequestFailed(error=error) if not isinstance(error, UnavailableError):
                self._failure, self.should_exit = error, True
