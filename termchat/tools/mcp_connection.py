"""One connection to an MCP server, through the official SDK. Importing this takes a second."""

import asyncio
import base64
import concurrent.futures
import json
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart
from termchat.core.text import one_line, valid_unicode
from termchat.core.tools import McpServer, ToolSpec
from termchat.core.version import VERSION
from termchat.media.attachments import load_attachment
from termchat.media.signatures import is_image
from termchat.tools.tool import Arguments, StopSignal, ToolError, ToolOutput

_MOST_PAGES = 100
_CONNECT_TIMEOUT_S = 30.0
_GRACE_S = 2.0
_LISTEN_AGAIN_S, _LONGEST_PAUSE_S = 0.5, 60.0
_LOST = (ConnectionClosedError, SessionNotFoundError, concurrent.futures.CancelledError)
OnTools = Callable[[Sequence[ToolSpec]], object]
log = logging.getLogger(__name__)
_LONGEST_LINE = 2000
_MOST_CHARACTERS = 10**6
_LAST_LINES_S = 0.5
server_log = logging.getLogger("termchat.mcp")
server_log.setLevel(logging.INFO)  # so it reaches the log file, but not a program's standard error
MAX_IMAGES = 8


class McpConnection:
    """A connection whose event loop runs in `serve`, while other threads use `call`."""

    def __init__(self, server: McpServer) -> None:
        self._server, self._log = server, ServerLog(server.name)
        self.lost = False
        self._live: tuple[Client, asyncio.AbstractEventLoop] | None = None
        self._http_status = 0

    @property
    def ready(self) -> bool:
        """Whether the server got as far as listing its tools."""
        return self._live is not None

    def serve(self, start_within_s: float, on_tools: OnTools, ending: StopSignal) -> None:
        """Run until `ending` is stopped and the server is gone. Raise `ToolError` if it fails."""
        try:
            asyncio.run(self._serve(start_within_s, on_tools, ending))
        except Exception as error:
            log.info("The connection to %s ended", self._server.name, exc_info=True)
            raise ToolError(self._explain(error)) from error
        finally:
            self.lost = True
        if not ending.stopped:
            raise ToolError(f"It did not answer within {start_within_s:g} s.{self._last_output()}")

    def call(self, tool: str, given: Arguments, timeout_s: float, stop: StopSignal) -> ToolOutput:
        assert self._live
        (client, loop), named = self._live, f"The MCP server {self._server.name}"
        try:
            request = client.call_tool(tool, dict(given), timeout_s)
            future = asyncio.run_coroutine_threadsafe(request, loop)
            with stop.calling(future.cancel):
                return _convert_result(future.result(timeout_s + _GRACE_S), tool)
        except (RequestTimeoutError, TimeoutError):
            future.cancel()
            self.lost = not self._responds(client, loop)
            raise ToolError(f"{named} did not answer within {timeout_s:g} s.") from None
        except _LOST:
            self.lost |= not stop.stopped
            raise ToolError(f"{named} has stopped, and restarts with the next call.") from None
        except Exception as error:
            log.info("A call to %s failed", self._server.name, exc_info=True)
            raise ToolError(f"{named} failed: {one_line(str(error), 2000)}") from error

    def _responds(self, client: Client, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether the server still answers, which tells a slow tool from a stuck server."""
        with suppress(Exception):
            listing = client.list_tools(cache_mode="refresh")
            return bool(asyncio.run_coroutine_threadsafe(listing, loop).result(_GRACE_S))
        return False

    async def _serve(self, start_within_s: float, on_tools: OnTools, ending: StopSignal) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        with (
            anyio.move_on_after(start_within_s) as scope,
            ending.calling(lambda: loop.call_soon_threadsafe(scope.cancel)),
        ):
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack),
                    client_info=types.Implementation(name="termchat", version=VERSION),
                    message_handler=on_message,
                    validate_tool_results=False,
                )
                await stack.enter_async_context(client)
                stack.callback(asyncio.create_task(_listen(client, changed)).cancel)
                while True:
                    specs = await _list_tools(client)
                    scope.deadline, self._live = math.inf, (client, loop)
                    on_tools(specs)
                    await changed.wait()
                    changed.clear()

    async def _transport(self, stack: AsyncExitStack) -> Transport:
        server = self._server
        if server.command:
            parameters = StdioServerParameters(
                command=server.command, args=[*server.args], env={**server.env}, cwd=server.cwd
            )
            return stdio_client(parameters, stack.enter_context(self._log.open()))
        if server.sse:
            return sse_client(server.url, dict(server.headers), _CONNECT_TIMEOUT_S)
        http = httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(_CONNECT_TIMEOUT_S, read=None),
            event_hooks={"response": [self._note_status]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)

    async def _note_status(self, response: httpx2.Response) -> None:
        """Keep the HTTP status, which the SDK's error for a refused request leaves out."""
        self._http_status = response.status_code if response.is_error else 0

    def _explain(self, error: BaseException) -> str:
        """Say why the connection failed, without the address, which may hold a secret."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        server, status = self._server, self._http_status
        if isinstance(error, httpx2.HTTPStatusError):
            status = error.response.status_code
        if status:
            advice = "Check its headers" if status in (401, 403) else "Check its url"
            return f"It answered with HTTP status {status}. {advice}."
        if server.url:
            return f"It cannot be reached ({one_line(str(error.__cause__ or error))})."
        if not Path(server.cwd).is_dir():
            return f"Its folder {server.cwd} does not exist."
        if isinstance(error, FileNotFoundError):
            return f"There is no command {server.command}. Install it, or give its whole path."
        if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
            return f"It answered: {one_line(error.message)}"
        cause = "It ended" if isinstance(error, MCPError) else one_line(str(error))
        return f"{cause}.{self._last_output()}"

    def _last_output(self) -> str:
        return f" Its last words were: {self._log.last_line}" if self._log.last_line else ""


class ServerLog:
    """Logs a server's standard error under its name, and keeps the last line for error messages."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.last_line = ""

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Yield the file to give the server as its standard error."""
        read_end, write_end = os.pipe()
        reader = threading.Thread(target=self._copy, args=(read_end,), daemon=True)
        reader.start()
        try:
            with os.fdopen(write_end, "w") as file:
                yield file
        finally:
            reader.join(_LAST_LINES_S)

    def _copy(self, descriptor: int) -> None:
        room = _MOST_CHARACTERS
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                self.last_line = one_line(line) or self.last_line
                if room > 0:
                    room -= len(line)
                    rest = "" if room > 0 else " (the rest of its output is not logged)"
                    server_log.info("%s: %s%s", self._name, one_line(line, _LONGEST_LINE), rest)


async def _listen(client: Client, changed: asyncio.Event) -> None:
    """Subscribe to changes of the tool list. A server of before 2026-07-28 sends them unasked."""
    tools, pause_s = client.server_capabilities.tools, _LISTEN_AGAIN_S
    while tools and tools.list_changed:
        try:
            async with client.listen(tools_list_changed=True) as changes:
                changed.set()  # nothing that changed before now is replayed
                async for _ in changes:
                    changed.set()
        except ListenNotSupportedError:
            return
        except (SubscriptionLost, MCPError):
            log.info("A subscription ended", exc_info=True)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def _list_tools(client: Client) -> list[ToolSpec]:
    """List every page. An empty cursor is a cursor, though some servers mean the end by it."""
    specs: dict[str, ToolSpec] = {}
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        try:
            page = await client.list_tools(cursor=cursor, cache_mode="refresh")
        except MCPError as error:
            if cursor != "" or isinstance(error, _LOST):
                raise
            break
        count = len(specs)
        specs |= {tool.name: _convert_tool(tool) for tool in page.tools}
        if (cursor := page.next_cursor) is None or (page.tools and len(specs) == count):
            break
    return list(specs.values())


def _convert_tool(tool: types.Tool) -> ToolSpec:
    # No empty `properties` are added: a model would take them to mean that there are no arguments.
    schema = {"type": "object"} | _without_titles(tool.input_schema)
    parameters = valid_unicode(json.dumps(schema, ensure_ascii=False))
    return ToolSpec(tool.name, valid_unicode(tool.description or "").strip(), parameters)


def _without_titles(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop the titles in a schema. Generated ones repeat each name, which only costs tokens."""
    kept = {key: value for key, value in schema.items() if key not in ("title", "$schema")}
    for table in ("properties", "$defs"):
        if isinstance(members := kept.get(table), dict):
            kept[table] = {
                name: _without_titles(member) if isinstance(member, dict) else member
                for name, member in members.items()
            }
    return kept


def _convert_result(result: types.CallToolResult, tool: str) -> ToolOutput:
    """Keep text and images. Name any other content, so that the model knows that it is missing."""
    texts: list[str] = []
    images: list[ImagePart] = []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            texts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            texts.append(f"[{content.name}: {content.uri}]")
        elif len(images) < MAX_IMAGES and (image := _image(content, f"{tool}-{len(images) + 1}")):
            images.append(image)
        else:
            texts.append(f"[Left out: content of the type {one_line(content.mime_type or '?')}]")
    if (data := result.structured_content) is not None and not _repeats(data, texts):
        texts.append(json.dumps(data, ensure_ascii=False))
    return ToolOutput("\n".join(texts), images, result.is_error)


def _repeats(data: object, texts: list[str]) -> bool:
    """Whether structured content says only what the texts do. SDKs wrap a plain value in a key."""
    values = list(map(_json_or_text, texts))
    wrapped = list(data.values()) if isinstance(data, dict) and len(data) == 1 else []
    forms = [*values, *texts, values, texts] if texts else []
    return any(each in forms for each in (data, *wrapped))


def _json_or_text(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _image(
    content: types.ImageContent | types.AudioContent | types.BlobResourceContents, stem: str
) -> ImagePart | None:
    encoded = content.blob if isinstance(content, types.BlobResourceContents) else content.data
    name = f"{stem}.{one_line((content.mime_type or 'png').rpartition('/')[2], 8)}"
    try:
        data = base64.b64decode(encoded)
        return ImagePart(name, data) if is_image(data) and load_attachment(data, name) else None
    except (ValueError, TermchatError):
        return None
