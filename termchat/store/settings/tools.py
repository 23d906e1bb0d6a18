"""Parses the settings of tools and MCP servers, in the config or in an `mcpServers` file."""
# ruff: noqa: RUF012  # msgspec copies an empty default for each struct

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from termchat.core.errors import TermchatError
from termchat.core.text import normal_key, one_line, unix_newlines
from termchat.core.tools import FILES, SHELL, McpServer, ToolSettings
from termchat.media.decoding import decode
from termchat.media.files import read_file
from termchat.media.paths import typed_path
from termchat.store.entry import Entry, Shape, listed
from termchat.store.toml_file import MAX_SETTINGS_BYTES

_Seconds = Annotated[float, Meta(ge=0.1, le=86_400)]
# These keys are as other programs spell them, in lower case.
_SERVER_TABLES = ("mcpservers", "mcp_servers", "servers")
_ADDRESS_KEYS = ("serverurl", "httpurl")
# Editors allow comments and trailing commas. Strings are matched too, to leave them alone.
_STRING = r'("(?:\\.|[^"\\])*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])", re.DOTALL)
_HINTS = {
    "\\": "Double each backslash.",
    "`": "Remove the Markdown fence around the file.",
    "\xa0": "Retype the spaces: one is not a plain space.",
    **dict.fromkeys("'“”", 'Use straight double quotes (").'),
}
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'


class _ToolKeys(Shape):
    max_rounds: Annotated[int, Meta(ge=1)] = ToolSettings.max_rounds
    timeout_s: _Seconds = ToolSettings.timeout_s
    max_result_bytes: Annotated[int, Meta(ge=200)] = ToolSettings.max_result_bytes
    mcp_files: list[str] = []
    unconfined_shell: bool = False
    shell_env: list[str] = []


class _ServerKeys(Shape):
    command: str = ""
    args: Any = None
    env: Any = None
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
    found = (_server(table.child(raw, one_line(name, 60)), name) for name, raw in table.raw.items())
    limits = (keys.max_rounds, keys.timeout_s, keys.max_result_bytes)
    shell = (keys.unconfined_shell, tuple(keys.shell_env))
    return ToolSettings(*limits, files, tuple(filter(None, found)), *shell)


def load_mcp_file(path: Path) -> list[McpServer]:
    """Load the servers in another program's JSON. Other keys, such as permissions, are ignored."""
    top = Entry(_json(path), "config", str(path))
    present = top.normalised()
    name = next((name for name in _SERVER_TABLES if name in present), None)
    table = top.child(present[name], "mcpServers").raw if name else top.raw
    if not name and not (table and all(map(_is_server, table.values()))):
        raise top.error(f"there is no mcpServers in it. It should look like {_EXAMPLE}")
    entries = {name: top.child(raw, f"server {one_line(name, 60)}") for name, raw in table.items()}
    return list(
        filter(
            None, (_server(_without_foreign_keys(entry), name) for name, entry in entries.items())
        )
    )


def _json(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            key = one_line(Counter(key for key, _ in pairs).most_common(1)[0][0], 60)
            raise TermchatError("config", f"{path}: {key} is there twice. Remove one of the two.")
        return table

    text = unix_newlines(decode(read_file(path, "config", MAX_SETTINGS_BYTES)).text)
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        table = json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        hint = _HINTS.get(text[error.pos : error.pos + 1], "Fix it.")
        problem = f"this is not valid JSON: {error.msg.removesuffix(' at')}. {hint}"
        raise TermchatError("config", f"{path}, line {error.lineno}: {problem}") from None
    except (RecursionError, ValueError):
        problem = "is nested too deeply, or holds a number that is too long."
        raise TermchatError("config", f"{path} {problem} Fix it.") from None
    if not isinstance(table, dict):
        raise TermchatError("config", f"{path} is not a JSON object like {_EXAMPLE}")
    return table


def _is_server(value: object) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"command", "url"})


def _without_foreign_keys(entry: Entry) -> Entry:
    """Drop other programs' keys, even `timeout`: some count it in seconds, and some in ms."""
    raw = {normal_key(key): value for key, value in entry.raw.items() if value is not None}
    raw = {"url" if key in _ADDRESS_KEYS else key: value for key, value in raw.items()}
    raw |= {"type": raw["transport"]} if isinstance(raw.get("transport"), str) else {}
    raw |= {"disabled": True} if raw.get("enabled") is False else {}
    raw.pop("timeout", None)
    others = replace(entry, raw=raw).unknown(_ServerKeys.__struct_fields__)
    return replace(entry, raw={key: value for key, value in raw.items() if key not in others})


def _server(entry: Entry, name: str) -> McpServer | None:
    """Parse one server. Return None if it is disabled."""
    keys, name = entry.parse(_ServerKeys), name.strip()
    if keys.disabled:
        return None
    if name in (FILES, SHELL):
        raise entry.error(f"{name} is the name of a built-in toolset. Rename the server.")
    if not name or one_line(name) != name or "," in name:
        raise entry.error("a server's name must be one line, without a comma. Rename it.")
    command, url = keys.command.strip(), keys.url.strip()
    if bool(command) == bool(url):
        raise entry.error("a server needs a command to start, or else a url. Give one of the two.")
    if url and not re.match(r"(?i)https?://\S|\$\{", url):  # it may hold a secret: never show it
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
    )


def _texts(entry: Entry, name: str, raw: object) -> dict[str, str]:
    table = entry.child({} if raw is None else raw, name)
    return {key: _text(table, key, value) for key, value in table.raw.items() if value is not None}


def _text(entry: Entry, name: str, value: object) -> str:
    """Convert a value to text, since a port or a switch is often written without quotes."""
    if not isinstance(value, str | int | float):
        raise entry.error(f"{one_line(name, 40)} must be text in quotes.")
    return value if isinstance(value, str) else json.dumps(value)
