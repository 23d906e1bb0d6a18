"""Parses the settings of tools and MCP servers, as the config has them."""
# ruff: noqa: RUF012  # msgspec copies an empty default for each struct

import json
import re
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from termchat.core.text import one_line
from termchat.core.tools import FILES, SHELL, McpServer, ToolSettings
from termchat.media.paths import typed_path
from termchat.store.entry import Entry, Shape, listed

_Seconds = Annotated[float, Meta(ge=0.1, le=86_400)]
_URL_OR_VARIABLE = re.compile(r"(?i)https?://\S|\$|\{(env|file):")


class _ToolKeys(Shape):
    max_rounds: Annotated[int, Meta(ge=1)] = ToolSettings.max_rounds
    timeout_s: _Seconds = ToolSettings.timeout_s
    max_result_bytes: Annotated[int, Meta(ge=200)] = ToolSettings.max_result_bytes
    mcp_files: list[str] = []
    unconfined_shell: bool = False
    shell_env: list[str] = []


class ServerKeys(Shape):
    command: str = ""
    args: Any = None
    env: Any = None
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: Any = None
    type: str = ""
    disabled: bool = False
    timeout_s: _Seconds | None = None


def tool_settings(top: Entry, tools: object, servers: object, folder: Path) -> ToolSettings:
    """Parse the config's `[tools]` and `[mcp_servers]`, whose paths start from `folder`."""
    keys = top.child(tools, "tools").parse(_ToolKeys)
    files = tuple(typed_path(text, folder) for text in keys.mcp_files)
    table = top.child(servers, "mcp_servers")
    found = (parse_server(table.child(raw, one_line(n, 60)), n) for n, raw in table.raw.items())
    limits = (keys.max_rounds, keys.timeout_s, keys.max_result_bytes)
    shell = (keys.unconfined_shell, tuple(keys.shell_env))
    return ToolSettings(*limits, files, tuple(filter(None, found)), *shell)


def parse_server(entry: Entry, name: str) -> McpServer | None:
    """Parse one server. Return None if it is disabled."""
    keys, name = entry.parse(ServerKeys), name.strip()
    if keys.disabled:
        return None
    if name in (FILES, SHELL):
        raise entry.error(f"{name} is the name of a built-in toolset. Rename the server.")
    if not name or one_line(name) != name or "," in name:
        raise entry.error("a server's name must be one line, without a comma. Rename it.")
    command, url = keys.command.strip(), keys.url.strip()
    if bool(command) == bool(url):
        raise entry.error("a server needs a command to start, or else a url. Give one of the two.")
    if url and not _URL_OR_VARIABLE.match(url):  # it may hold a secret: never show it
        raise entry.error("url must start with http:// or https://.")
    return McpServer(
        name,
        command,
        tuple(_text(entry, "each of args", value) for value in listed(keys.args)),
        _texts(entry, "env", keys.env),
        keys.cwd,
        url,
        _texts(entry, "headers", keys.headers),
        sse=keys.type.lower() == "sse" or (not keys.type and url.rstrip("/").endswith("/sse")),
        timeout_s=keys.timeout_s,
        env_file=keys.env_file.strip(),
    )


def _texts(entry: Entry, name: str, raw: object) -> dict[str, str]:
    table = entry.child({} if raw is None else raw, name)
    return {key: _text(table, key, value) for key, value in table.raw.items() if value is not None}


def _text(entry: Entry, name: str, value: object) -> str:
    """Convert a value to text, since a port or a switch is often written without quotes."""
    if not isinstance(value, str | int | float):
        raise entry.error(f"{one_line(name, 40)} must be text in quotes.")
    return value if isinstance(value, str) else json.dumps(value)
