"""Writes a line to the log for each request, with none of its text."""

import logging
import time
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from termchat.core.text import one_line

log = logging.getLogger("termchat.requests")
log.setLevel(logging.INFO)
_facts: ContextVar[list[str]] = ContextVar("facts")


def log_fact(fact: str) -> None:
    """Add a fact to the line of the request that is being answered."""
    _facts.get([]).append(one_line(fact, 200))


def logged(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        started, status, ended = time.perf_counter(), "-", False
        _facts.set(added := list[str]())

        async def watch(message: Message) -> None:
            nonlocal status, ended
            if message["type"] == "http.response.start":
                status = str(message["status"])
            else:
                ended = not message.get("more_body")
            await send(message)

        try:
            await app(scope, receive, watch)
        finally:
            client, seconds = (scope.get("client") or "-")[0], time.perf_counter() - started
            head = f"{client} {scope['method']} {one_line(scope['path'], 80)} {status}"
            facts = [f"{seconds:.3f} s", *added, *([] if ended else ["the client left"])]
            log.info("%s in %s", head, ", ".join(facts))

    return answer
