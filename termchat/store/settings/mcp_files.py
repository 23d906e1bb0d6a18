"""Loads the MCP servers in another program's JSON file."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.text import normal_key, one_line, unix_newlines
from termchat.core.tools import FILES, SHELL, McpServer
from termchat.media.decoding import decode
from termchat.media.files import read_file
from termchat.store.entry import Entry, listed
from termchat.store.settings.tools import ServerKeys, parse_server
from termchat.store.toml_file import MAX_SETTINGS_BYTES

# These keys are as other programs spell them, in lower case.
_SERVER_TABLES = ("mcpservers", "mcp_servers", "servers", "context_servers", "mcp")
_OWN_KEYS = {"serverurl": "url", "httpurl": "url", "environment": "env", "envfile": "env_file"}
_FOREIGN_VARIABLE = re.compile(r"\$\{(input):([^{}]+)\}|(?<!\$)\{(env|file):([^{}]+)\}")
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


def load_mcp_file(path: Path) -> list[McpServer]:
    """Load a file's servers. One that cannot be used says why, and costs the others nothing."""
    top = Entry(_json(path), "config", str(path))
    holder, table = _find_servers(top)
    inputs = listed(holder.normalised().get("inputs"))
    defaults = {str(i.get("id")): i.get("default") for i in inputs if isinstance(i, dict)}
    servers = []
    for written, raw in table.raw.items():
        name = one_line(written.replace(",", " ")) or "mcp"
        name += "-mcp" if name in (FILES, SHELL) else ""
        try:
            entry = _with_own_keys(top.child(raw, f"server {one_line(written, 60)}"))
            if server := parse_server(entry, name):
                servers.append(_with_own_variables(server, defaults, path.parent))
        except TermchatError as error:
            servers.append(McpServer(name, problem=error.message))
    if servers and all(server.problem for server in servers):
        raise TermchatError("config", servers[0].problem)
    return servers


def _find_servers(top: Entry) -> tuple[Entry, Entry]:
    """Return the table that holds the servers' table, and that table."""
    present = top.normalised()
    for name in (name for name in _SERVER_TABLES if name in present):
        if _is_server(present[name]):  # a server that happens to have such a name
            continue
        table = top.child(present[name], "mcpServers")
        nested = name == "mcp" and "servers" in table.raw  # as in VS Code's settings
        return _find_servers(table) if nested else (top, table)
    if not any(map(_is_server, top.raw.values())):
        raise top.error(f"there is no mcpServers in it. It should look like {_EXAMPLE}")
    return top, top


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
    keys = ("command", "url")
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in keys)


def _with_own_keys(entry: Entry) -> Entry:
    """Rename other programs' keys, or drop them: even `timeout`, which may be in s or in ms."""
    raw = {normal_key(key): value for key, value in entry.raw.items() if value is not None}
    match raw.get("command"):
        case [command, *args]:  # opencode
            raw |= {"command": command, "args": [*args, *listed(raw.get("args"))]}
        case {"path": command}:  # older versions of Zed
            raw |= raw["command"] | {"command": command}
    raw = {_OWN_KEYS.get(key, key): value for key, value in raw.items()}
    raw |= {"type": raw["transport"]} if isinstance(raw.get("transport"), str) else {}
    raw |= {"disabled": True} if raw.get("enabled") is False else {}
    raw.pop("timeout", None)
    others = replace(entry, raw=raw).unknown(ServerKeys.__struct_fields__)
    return replace(entry, raw={key: value for key, value in raw.items() if key not in others})


def _with_own_variables(server: McpServer, defaults: dict[str, Any], folder: Path) -> McpServer:
    """Respell VS Code's `${input:ID}`, and opencode's `{env:NAME}` and `{file:PATH}`."""

    def respell(match: re.Match[str]) -> str:
        kind, name = filter(None, match.groups())
        if kind == "file":
            return f"${{file:{name if name.startswith('~/') else folder / name}}}"
        if kind == "env":
            return f"${{{name}:-}}"
        # With a prefix, so that an input named `token` is not given some other program's TOKEN.
        variable = "TERMCHAT_INPUT_" + re.sub(r"[^A-Z0-9]", "_", name.upper())
        default = "" if defaults.get(name) is None else f":-{defaults[name]}"
        return f"${{{variable}{default}}}"

    def own(text: str) -> str:
        return _FOREIGN_VARIABLE.sub(respell, text)

    return replace(
        server,
        command=own(server.command),
        args=tuple(map(own, server.args)),
        env={name: own(text) for name, text in server.env.items()},
        env_file=own(server.env_file),
        cwd=own(server.cwd),
        url=own(server.url),
        headers={name: own(text) for name, text in server.headers.items()},
    )
