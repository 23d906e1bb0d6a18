"""An MCP server as a toolset: it starts when it is first needed, and again after it has died."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.text import one_line
from termchat.core.tools import McpServer, ToolSpec
from termchat.system.cache import digest
from termchat.tools.mcp_variables import expand_variables
from termchat.tools.tool import Arguments, StopSignal, Tool, ToolError, ToolOutput, Toolset

if TYPE_CHECKING:
    from termchat.tools.mcp_connection import McpConnection

START_TIMEOUT_S = 30.0
_EXIT_WITHIN_S = 7.0  # the SDK closes the input, then terminates, then kills
_INSTALL = "MCP needs an extra package. Install it with: pip install 'termchat[mcp]'"
log = logging.getLogger(__name__)


class McpToolset(Toolset):
    """An MCP server's tools. Each connection has its own thread, which also imports the SDK."""

    def __init__(self, server: McpServer, folder: Path, timeout_s: float) -> None:
        # Not the arguments, or the rest of the address: they may hold a secret.
        host = server.url.partition("//")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
        super().__init__(server.name, Path(server.command).name or host)
        self._server, self._folder = server, folder
        self._timeout_s = server.timeout_s or timeout_s
        self._lock = threading.Lock()
        self._connection: McpConnection | None = None
        self._waiting: list[Callable[[], object]] = []
        self._listed = False
        self._threads: list[tuple[threading.Thread, StopSignal]] = []

    @property
    def starting(self) -> bool:
        return bool(self._waiting)

    @property
    def listed(self) -> bool:
        return self._listed

    def start(self, done: Callable[[], object]) -> None:
        """Connect, unless it has been tried: no turn should wait twice for a server that fails."""
        done() if self._listed else self._connect(done)

    def forget_problem(self) -> None:
        if self.problem:
            self.problem, self._listed = "", False

    def stop(self) -> None:
        for _, ending in self._threads:
            ending.stop()

    def join(self) -> None:
        for thread, _ in self._threads:
            thread.join(_EXIT_WITHIN_S)

    def _connect(self, done: Callable[[], object]) -> None:
        with self._lock:
            self._waiting.append(done)
            if len(self._waiting) == 1:
                self.stop()  # what is left of an earlier connection
                ending = StopSignal()
                thread = threading.Thread(target=self._serve, args=(ending,), daemon=True)
                self._threads = [*(t for t in self._threads if t[0].is_alive()), (thread, ending)]
                thread.start()

    def _serve(self, ending: StopSignal) -> None:
        connection = None
        try:
            if self._server.problem:
                raise ToolError(self._server.problem)
            from termchat.tools.mcp_connection import McpConnection

            connection = McpConnection(expand_variables(self._server, self._folder))
            limit = self._server.timeout_s or START_TIMEOUT_S
            connection.serve(limit, partial(self._on_tools, connection), ending)
            reason = "termchat is closing."
        except ImportError:
            reason = _INSTALL
        except ToolError as error:
            reason = str(error)
        if not (connection and connection.ready):
            self.tools, self.problem = (), f"The MCP server {self.name} did not start. {reason}"
            if not ending.stopped:
                log.warning("%s", self.problem)
            self._end_start()

    def _on_tools(self, connection: "McpConnection", specs: Sequence[ToolSpec]) -> None:
        server = self._server
        origin = digest(server.command, server.args, server.url)[:12]
        self._connection = connection
        self.tools = [
            Tool(
                replace(spec, name=f"{self.name}.{spec.name}"),
                partial(self._call, spec.name),
                origin=origin,
            )
            for spec in specs
            if spec.name and spec.name == one_line(spec.name)  # so that it shows as what it is
        ]
        self._end_start()

    def _end_start(self) -> None:
        with self._lock:
            self._listed = True
            waiting, self._waiting = self._waiting, []
        for done in waiting:
            done()

    def _call(self, tool: str, arguments: Arguments, stop: StopSignal) -> ToolOutput:
        """Call a tool, and never twice: the server may have acted on the call before it died."""
        if self._connection and self._connection.lost and not self.problem:
            started = threading.Event()
            self._connect(started.set)
            started.wait()
        if self.problem or self._connection is None or stop.stopped:
            raise ToolError(self.problem or "The call was stopped.")
        return self._connection.call(tool, arguments, self._timeout_s, stop)
