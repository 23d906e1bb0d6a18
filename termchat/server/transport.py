"""Carries requests and answers over ASGI, in each protocol's framing."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size
from termchat.server.errors import RefusalError, refusal_for
from termchat.server.fields import Body, parse_body
from termchat.server.request_log import log_fact

MAX_BODY = 32 * 10**6
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_OPENAI_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 500: "server_error"}
_ANTHROPIC_ERRORS = _OPENAI_ERRORS | {
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    500: "api_error",
    503: "overloaded_error",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Framing:
    """How a protocol writes its streams and its errors."""

    media_type: str
    line: Callable[[Mapping[str, Any] | str], str]
    """Writes one item of a stream."""
    error: Callable[[RefusalError], Body]


def openai_error(refusal: RefusalError) -> Body:
    error = {"message": refusal.message, "type": _error_type(refusal, _OPENAI_ERRORS)}
    return {"error": error | {"param": None, "code": refusal.code}}


def _anthropic_error(refusal: RefusalError) -> Body:
    error = {"type": _error_type(refusal, _ANTHROPIC_ERRORS), "message": refusal.message}
    return {"type": "error", "error": error}


def _error_type(refusal: RefusalError, types: dict[int, str]) -> str:
    return types.get(refusal.status) or types[refusal.status // 100 * 100]


def _server_sent_event(item: Mapping[str, Any] | str) -> str:
    if isinstance(item, str):
        return f"data: {item}\n\n"
    name = f"event: {item['type']}\n" if "type" in item else ""
    return f"{name}data: {json.dumps(item)}\n\n"


_OPENAI = Framing("text/event-stream", _server_sent_event, openai_error)
_ANTHROPIC = Framing("text/event-stream", _server_sent_event, _anthropic_error)
_OLLAMA = Framing(
    "application/x-ndjson",
    lambda item: f"{json.dumps(item)}\n",
    lambda refusal: {"error": refusal.message},
)


def _framing(scope: Scope) -> Framing:
    if scope["path"].startswith("/v1/messages"):
        return _ANTHROPIC
    return _OLLAMA if scope["path"].startswith("/api/") else _OPENAI


def json_response(content: object, status: int = 200) -> Response:
    # Starlette's own cannot encode the lone surrogate that a file's name may hold.
    return Response(json.dumps(content), status, _HEADERS.get(status), "application/json")


def error_response(scope: Scope, error: TermchatError) -> Response:
    refusal = refusal_for(error)
    log_fact(refusal.code)
    return json_response(_framing(scope).error(refusal), refusal.status)


class Responder:
    """Sends the answer to one request, as one object or as a stream of them."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._framing = _framing(scope)
        self._streaming, self._quiet = False, True
        self.ping: Callable[[], Body] | None = None
        """Makes an item of the stream that says nothing."""
        self.failure: Callable[[RefusalError], list[Body]] = lambda r: [self._framing.error(r)]
        """Makes the items that end a stream which has failed."""

    async def whole(self, content: object) -> None:
        await json_response(content)(self._scope, self._receive, self._send)

    async def encoded(self, content: bytes) -> None:
        response = Response(content, media_type="application/json")
        await response(self._scope, self._receive, self._send)

    async def stream(self, *items: Mapping[str, Any] | str, last: bool = False) -> None:
        if not self._streaming:
            self._streaming = True
            kind = self._framing.media_type.encode()
            headers = [(b"content-type", kind), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        body = "".join(map(self._framing.line, items)).encode()
        self._quiet = False
        if last:
            self.ping = None
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})

    async def keep_alive(self) -> None:
        """Send a ping, if nothing has been sent since the last call."""
        if self._quiet and self.ping:
            await self.stream(self.ping())
        self._quiet = True

    async def fail(self, error: TermchatError) -> None:
        if self._streaming:
            log_fact((refusal := refusal_for(error)).code)
            await self.stream(*self.failure(refusal), last=True)
        else:
            await error_response(self._scope, error)(self._scope, self._receive, self._send)


class JsonEndpoint:
    """An ASGI app for a handler of JSON, which is cancelled when the client goes away."""

    def __init__(self, handler: Callable[[Body, Responder], Awaitable[None]]) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        responder = Responder(scope, receive, send)
        try:
            body = parse_body(await _receive_body(Request(scope, receive)))
        except ClientDisconnect:
            return
        except TermchatError as error:
            await responder.fail(error)
            return
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(body, responder))
            # Once the body is read, the only message left to come is the disconnect.
            leaving = asyncio.ensure_future(receive())
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            answering.cancel()
            leaving.cancel()

    async def _answer(self, body: Body, responder: Responder) -> None:
        try:
            await self._handler(body, responder)
        except TermchatError as error:
            await responder.fail(error)
        except Exception:
            log.exception("A request failed")
            problem = "The server failed unexpectedly. Its log file has the details."
            await responder.fail(TermchatError("engine", problem))


def post(path: str, handler: Callable[[Body, Responder], Awaitable[None]]) -> Route:
    return Route(path, JsonEndpoint(handler), methods=["POST"])


async def _receive_body(request: Request) -> bytes:
    problem = f"The body is larger than the limit of {byte_size(MAX_BODY)}. Send less."
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise RefusalError(413, problem, "body_too_large")
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY:
            raise RefusalError(413, problem, "body_too_large")
    return bytes(body)
