"""Fills the variables in an MCP server's entry, when the server is started."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from termchat.core.tool_settings import McpServer
from termchat.tools.tool import ToolError

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")


def filled(server: McpServer, folder: Path) -> McpServer:
    """With `${NAME}`, `${NAME:-default}` and a leading `~` replaced. No shell is involved."""
    known = {"workspaceFolder": str(folder), "userHome": str(Path.home()), **os.environ}

    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in known and default is None:
            raise ToolError(f"It needs the environment variable {name}, which is not set.")
        return known.get(name) or default or ""

    def fill(text: str) -> str:
        text = _VARIABLE.sub(value, text)
        return str(Path.home()) + text[1:] if text == "~" or text.startswith("~/") else text

    words = [server.command, *server.args]
    if " " in server.command and not server.args and not shutil.which(fill(server.command)):
        words = _split(server.command)  # some programs take a whole command line here
    return replace(
        server,
        command=fill(words[0]),
        args=tuple(map(fill, words[1:])),
        env={name: fill(text) for name, text in server.env.items()},
        cwd=str(folder / fill(server.cwd)),
        url=fill(server.url),
        headers={name: fill(text) for name, text in server.headers.items()},
    )


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line, posix=os.name == "posix")
    except ValueError:
        raise ToolError("Its command has a quote that is not closed.") from None
