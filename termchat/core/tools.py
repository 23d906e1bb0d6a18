"""Describes tools: what a model is told of them, and what the user has configured."""

import itertools
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

_LONGEST_NAME = 64
NO_PARAMETERS = '{"type": "object", "properties": {}}'
FILES, SHELL = "files", "shell"
"""The names of the built-in toolsets."""


@dataclass(frozen=True)
class Strings:
    """The values that a text argument may have: those that fit any of these."""

    exactly: tuple[str, ...] = ()
    starting: tuple[str, ...] = ()
    within: str = ""
    """A text, of which any part will do that splits no word."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    """A name such as `git.git_log`. Calls are reported under it, whatever alias the model saw."""
    description: str = ""
    parameters: str = NO_PARAMETERS
    """The JSON schema of its arguments, as text."""
    cases: tuple[Mapping[str, Strings], ...] = field(default=(), compare=False, repr=False)
    """A call has to fit one of these, if there are any. They differ in their first argument.

    Only a local grammar knows them, so they can change while the prompt stays the same.
    """


ToolChoice = Literal["auto", "none", "required"] | ToolSpec
"""Whether a reply may, may not or must call a tool, or the one tool that it must call."""


@dataclass(frozen=True)
class McpServer:
    """An MCP server's command, or else its address, with any `${VARIABLES}` not yet expanded."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    """Whether it speaks the older HTTP transport, with server-sent events."""
    timeout_s: float | None = None
    """The limit for starting, and for each call. None leaves it to the usual limits."""
    env_file: str = ""
    """A file of `NAME=VALUE` lines, which `env` outranks."""
    problem: str = ""
    """Why this entry of another program's file cannot be used."""


@dataclass(frozen=True)
class ToolSettings:
    """The config's `[tools]` and `[mcp_servers]` tables."""

    max_rounds: int = 10
    """How often one reply may stop to call tools before the user is asked whether to go on."""
    timeout_s: float = 60.0
    max_result_bytes: int = 20_000
    mcp_files: tuple[Path, ...] = ()
    """`mcpServers` files, which are read when tools are first needed."""
    servers: tuple[McpServer, ...] = ()
    unconfined_shell: bool = False
    """Whether a script may run commands where no sandbox works."""
    shell_env: tuple[str, ...] = ()
    """The variables that a command gets, besides those that are known to be harmless."""


class ToolNames:
    """Gives each tool an alias, in the few characters that every server and call dialect takes."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        self._aliases: dict[str, str] = {}
        self._real: dict[str, str] = {}
        # Names that need no change go first, so that no alias takes them.
        for name in sorted((tool.name for tool in tools), key=lambda name: _sanitise(name) != name):
            alias, numbers = _sanitise(name), itertools.count(len(self._real) + 1)
            while alias in self._real:
                alias = f"{_sanitise(name)[: _LONGEST_NAME - 8]}_{next(numbers)}"
            self._aliases[name], self._real[alias] = alias, name

    def alias(self, name: str) -> str:
        return self._aliases.get(name) or _sanitise(name)

    def real(self, alias: str) -> str:
        return self._real.get(alias, alias)


def new_call_id() -> str:
    """Make an id of nine letters and digits, the only form that Mistral's servers take."""
    return secrets.token_hex(5)[:9]


def _sanitise(name: str) -> str:
    return re.sub(r"[^-\w]", "_", name, flags=re.ASCII)[:_LONGEST_NAME] or "_"
