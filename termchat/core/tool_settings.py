"""What the user has configured about tools."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

FILES, SHELL = "files", "shell"
"""The names of the built-in toolsets."""


@dataclass(frozen=True)
class McpServer:
    """A command to start, or else an address to connect to. `${VARIABLES}` are yet to be filled."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    """It speaks the older HTTP transport, with server-sent events."""
    timeout_s: float | None = None
    """For starting, and for each call. None leaves it to the usual limits."""


@dataclass(frozen=True)
class ToolSettings:
    """`[tools]` and `[mcp_servers]` in the config."""

    max_rounds: int = 10
    """How often one reply may stop to call tools."""
    timeout_s: float = 60.0
    max_result_bytes: int = 20_000
    mcp_files: tuple[Path, ...] = ()
    """`mcpServers` files, which are read when tools are first needed."""
    servers: tuple[McpServer, ...] = ()
