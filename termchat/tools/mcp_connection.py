"""One connection to an MCP server, through the official SDK. Importing this takes a second."""

import asyncio
import concurrent.futures
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPError,
    RequestTimeoutError,
    SessionNotFoundError,
)

from termchat.core.text import one_line
from termchat.core.tool_settings import McpServer
from termchat.core.tools import ToolSpec
from termchat.core.version import VERSION
from termchat.tools.mcp_content import output_of, spec_of
from termchat.tools.server_log import ServerLog
from termchat.tools.tool import Arguments, StopSignal, ToolError, ToolOutput

_MOST_PAGES = 100
_CONNECT_TIMEOUT_S = 30.0
_GRACE_S = 2.0
_LOST = (ConnectionClosedError, SessionNotFoundError, concurrent.futures.CancelledError)
OnTools = Callable[[Sequence[ToolSpec]], object]
log = logging.getLogger(__name__)


class McpConnection:
    """`serve` runs an event loop on the thread that calls it. `call` is for any other thread."""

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
        """Returns once `ending` is stopped and the server is gone. Raises `ToolError` before."""
        try:
            asyncio.run(self._serve(start_within_s, on_tools, ending))
        except Exception as error:
            log.info("The connection to %s ended", self._server.name, exc_info=True)
            raise ToolError(self._explained(error)) from error
        finally:
            self.lost = True
        if not ending.stopped:
            raise ToolError(f"It did not answer within {start_within_s:g} s.{self._last_words()}")

    def call(self, tool: str, given: Arguments, timeout_s: float, stop: StopSignal) -> ToolOutput:
        assert self._live
        (client, loop), named = self._live, f"The MCP server {self._server.name}"
        try:
            request = client.call_tool(tool, dict(given), timeout_s)
            future = asyncio.run_coroutine_threadsafe(request, loop)
            with stop.calling(future.cancel):
                return output_of(future.result(timeout_s + _GRACE_S), tool)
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
        """Tells a slow tool from a server that is stuck, and would make every later call wait."""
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
                while True:
                    specs = await _tools_of(client)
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
        """The SDK's error for a refused request does not tell it."""
        self._http_status = response.status_code if response.is_error else 0

    def _explained(self, error: BaseException) -> str:
        """Never with the address, which may hold a secret."""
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
        return f"{cause}.{self._last_words()}"

    def _last_words(self) -> str:
        return f" Its last words were: {self._log.last_line}" if self._log.last_line else ""


async def _tools_of(client: Client) -> list[ToolSpec]:
    specs: list[ToolSpec] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor, cache_mode="refresh")
        specs += map(spec_of, page.tools)
        if not (cursor := page.next_cursor):
            break
    return specs
