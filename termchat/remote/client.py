"""Makes HTTP requests to a remote, turning each way they can fail into a message."""

import asyncio
import json
import logging
import math
import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime

import httpx
from httpx_sse import EventSource
from socksio import SOCKSError

from termchat.core.errors import TermchatError
from termchat.core.loading import Remote
from termchat.core.text import one_line
from termchat.remote.address import Address, invalid_address
from termchat.remote.untrusted import Json
from termchat.system.network import NOT_SOCKS, unusable_settings

LISTING_S = 3.0
ANSWER_S = 15.0
FIRST_TOKEN_S = 600.0
"""A server may be loading the model, serving others, or prefilling a long prompt on a CPU."""
STALL_S = 60.0
"""This does not hold with tools on offer: Ollama, for one, is silent until a call is whole."""
_TOO_LONG = re.compile(
    r"(?i)context.(size|length|window)|maximum model length|too large to process"
)

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each URL, whose query may be a key
MAX_EVENT = 2**24


class StillLoadingError(TermchatError):
    """The server is up, but its model is not."""


class BusyError(TermchatError):
    """The server has refused a request for now, and said when to send it again."""

    def __init__(self, message: str, wait_s: int) -> None:
        super().__init__("remote", message)
        self.wait_s = wait_s


class RemoteClient:
    """Lists models, and gets completions and embeddings, from one OpenAI-compatible server."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._address = Address.of(remote)

    async def models(self, within_s: float) -> list[Json]:
        listing = await self._fetch(f"{self._address.api}/models", None, within_s)
        if not (isinstance(listing.value, dict) and "data" in listing.value):
            raise self._not_compatible()
        named = [model for model in listing["data"].items if model["id"].text]
        return [model for model in named if not model["meta"]["embedding"]]

    async def probe(
        self, route: str, body: Mapping[str, object] | None = None, within_s: float = LISTING_S
    ) -> Json:
        """Ask a route that only one kind of server has. The answer from any other is empty."""
        try:
            return await self._fetch(self._address.root + route, body, within_s)
        except TermchatError:
            return Json()

    async def embeddings(self, model: str, texts: Sequence[object]) -> Json:
        body = {"model": model, "input": texts, "encoding_format": "float"}
        return await self._fetch(f"{self._address.api}/embeddings", body, STALL_S)

    async def complete(self, body: Mapping[str, object]) -> AsyncGenerator[Json, None]:
        """Stream a chat completion's chunks. Raise unless the server brings it to its end."""
        ended, stall_s = False, FIRST_TOKEN_S if "tools" in body else STALL_S
        try:
            async with self._open(f"{self._address.api}/chat/completions", body) as response:
                async for data in self._events(response, stall_s):
                    if data.strip() == "[DONE]":
                        return
                    chunk = self._chunk(data)
                    ended |= any(choice["finish_reason"] for choice in chunk["choices"].items)
                    yield chunk
        except TermchatError:
            if not ended:  # otherwise only the figures are missing
                raise
        if not ended:
            raise self._error("closed the connection before the reply ended. Try again.")

    async def _fetch(self, url: str, body: Mapping[str, object] | None, within_s: float) -> Json:
        try:
            async with asyncio.timeout(within_s), self._open(url, body) as response:
                return Json.parse(await _read_body(response))
        except TimeoutError:
            problem = f"did not answer within {within_s:g} s. Check that it is running."
            raise self._error(problem) from None

    @asynccontextmanager
    async def _open(
        self, url: str, body: Mapping[str, object] | None
    ) -> AsyncIterator[httpx.Response]:
        url += self._address.query and f"?{self._address.query}"
        try:
            # A connection for each request: llama-server closes one that it said it would keep.
            async with (
                self._http() as http,
                http.stream("GET" if body is None else "POST", url, json=body) as response,
            ):
                if not response.is_success:
                    raise self._status_error(response, await _read_body(response))
                yield response
        except (httpx.InvalidURL, UnicodeError):
            raise invalid_address(self._remote) from None
        except httpx.HTTPError as error:
            raise self._connection_error(error) from None
        except SOCKSError:
            raise self._error(f"cannot be reached: {NOT_SOCKS}. Check ALL_PROXY.") from None

    def _http(self) -> httpx.AsyncClient:
        address = self._address
        try:
            return httpx.AsyncClient(
                headers={"Authorization": address.authorization} if address.authorization else {},
                timeout=httpx.Timeout(FIRST_TOKEN_S, connect=ANSWER_S),
                verify=address.api.startswith("https"),  # loading certificates is slow
                trust_env=not address.loopback,  # no proxy can reach this machine's loopback
            )
        except (httpx.InvalidURL, ValueError, OSError) as error:
            raise TermchatError("remote", unusable_settings(error)) from None

    async def _events(self, response: httpx.Response, stall_s: float) -> AsyncIterator[str]:
        kind = response.headers.get("content-type", "")
        if "html" in kind:
            raise self._not_compatible()
        if kind.startswith("application/json"):  # it cannot stream, and answers whole
            yield await _read_body(response)
            return
        arriving, timeout_s = response.aiter_bytes(), FIRST_TOKEN_S

        async def pieces() -> AsyncIterator[bytes]:
            while True:
                async with asyncio.timeout(timeout_s):
                    piece = await anext(arriving, None)
                if piece is None:
                    return
                yield piece

        try:
            async for data in read_events(pieces()):
                if timeout_s != stall_s and _has_text(Json.parse(data)):
                    timeout_s = stall_s
                yield data
        except TimeoutError:
            raise self._stalled(timeout_s) from None

    def _chunk(self, data: str) -> Json:
        chunk = Json.parse(data)
        if not chunk.is_object:
            problem = f"sent something that is not JSON: {self._redacted(data)}"
            raise self._error(f"{problem} Try again.")
        for part in (chunk, *chunk["choices"].items):
            if part["error"] or part["object"].text == "error":
                raise self._server_error("failed", json.dumps(part.value, ensure_ascii=False))
        return chunk

    def _status_error(self, response: httpx.Response, body: str) -> TermchatError:
        status = response.status_code
        if status == httpx.codes.SERVICE_UNAVAILABLE and "loading" in body.lower():
            return StillLoadingError("remote", f"{self._remote.name} is still loading its model.")
        if status == httpx.codes.UNAUTHORIZED:
            problem = "refused the key" if self._address.authorization else "needs a key"
            return self._error(f"{problem} (HTTP 401). Put its key in {self._remote.key_env}.")
        if httpx.codes.is_redirect(status):
            problem = f"redirects elsewhere (HTTP {status}), which termchat does not follow."
            return self._error(f"{problem} Give the final address.")
        error = self._server_error(f"answered HTTP {status}", body)
        busy = status in (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.SERVICE_UNAVAILABLE)
        if busy and (wait_s := _retry_after(response)) is not None:
            return BusyError(error.message, wait_s)
        return error

    def _server_error(self, what: str, body: str) -> TermchatError:
        reason = _reason(Json.parse(body)) or body or "it gave no reason"
        message = f"{self._remote.name} {what}: {self._redacted(reason)}"
        return TermchatError("context" if _TOO_LONG.search(body) else "remote", message)

    def _connection_error(self, error: httpx.HTTPError) -> TermchatError:
        cause = self._redacted(str(error) or type(error).__name__)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            problem = f"cannot be reached at {self._address.api}: {cause}"
            return self._error(f"{problem} Check the address, and that the server is running.")
        if isinstance(error, httpx.TimeoutException):
            return self._stalled(FIRST_TOKEN_S)
        return self._error(f"dropped the connection: {cause} Try again.")

    def _stalled(self, seconds: float) -> TermchatError:
        return self._error(f"stalled: it sent nothing for {seconds:g} s. Try again.")

    def _not_compatible(self) -> TermchatError:
        problem = f"does not answer like an OpenAI-compatible server at {self._address.api}."
        return self._error(f"{problem} Check the address.")

    def _error(self, problem: str) -> TermchatError:
        return TermchatError("remote", f"{self._remote.name} {problem}")

    def _redacted(self, text: str) -> str:
        return one_line(self._address.hide(text), 300).rstrip(".") + "."


async def read_events(pieces: AsyncIterable[bytes]) -> AsyncIterator[str]:
    """Yield the data of each server-sent event, with a bound on the size of each."""
    unread = 0

    async def bounded() -> AsyncIterator[bytes]:
        nonlocal unread
        async for piece in pieces:
            unread += len(piece)
            if unread > MAX_EVENT:
                problem = "The server sent an event without end. Check its log."
                raise TermchatError("remote", problem)
            yield piece
        yield b"\n"  # for a last event that no blank line followed

    headers = {"Content-Type": "text/event-stream"}
    response = httpx.Response(200, headers=headers, content=bounded(), default_encoding="utf-8-sig")
    async for event in EventSource(response).aiter_sse():
        unread = 0
        if event.data:
            yield event.data


async def _read_body(response: httpx.Response) -> str:
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > MAX_EVENT:
            break
    return body.decode(errors="replace")


def _reason(answer: Json) -> str:
    """Find why a request failed. OpenRouter has its provider's own answer in `error.metadata`."""
    metadata = answer["error"]["metadata"]
    raw = Json.parse(metadata["raw"].text) or metadata["raw"]
    flagged = ", ".join(reason.text for reason in metadata["reasons"].items)
    reasons = (_message(answer), _message(raw) or metadata["raw"].text, flagged)
    return ": ".join(reason.rstrip(".") for reason in reasons if reason)


def _message(answer: Json) -> str:
    answer = next(iter(answer.items), answer)  # Gemini puts its error in a list
    places = (answer["error"]["message"], answer["error"], answer["message"], answer["detail"])
    return next((place.text for place in places if place.text), "")


def _retry_after(response: httpx.Response) -> int | None:
    """Read `Retry-After`, which is a number of seconds or a date."""
    value = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return max(0, math.ceil(float(value)))
    with suppress(ValueError, OverflowError):
        return max(0, math.ceil(parsedate_to_datetime(value).timestamp() - time.time()))
    return None


def _has_text(chunk: Json) -> bool:
    """Whether a chunk has output. Servers send the role before prefill, so that does not count."""
    deltas = (choice["delta"] for choice in chunk["choices"].items)
    return any(d["content"] or d["reasoning_content"] or d["reasoning"] for d in deltas)
