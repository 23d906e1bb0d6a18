"""Fills in the variables of an MCP server's entry, without a shell."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import one_line, unix_newlines
from termchat.core.tools import McpServer
from termchat.media.decoding import decode
from termchat.media.files import read_file
from termchat.tools.tool import ToolError

_MAX_FILE_BYTES = 10**6
_VARIABLE = re.compile(
    r"\$(?P<bare>[A-Za-z_]\w*)"
    r"|\$\{file:(?P<file>[^{}]+)\}"
    r"|\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>(?:[^{}]|\{[^{}]*\})*+))?\}"
)
_ONLY_A_VARIABLE = re.compile(r"(?:Bearer )?\$([A-Z][A-Z0-9]*_[A-Z0-9_]+|[A-Z]+)")


def expand_variables(server: McpServer, folder: Path) -> McpServer:
    """Return the entry as it is to be started in `folder`, or raise what it lacks."""
    fill = _Variables(folder)
    words = [server.command, *server.args]
    if " " in server.command and not server.args and not shutil.which(fill.text(server.command)):
        words = _split(server.command)  # some programs take a whole command line here
    env = _read_env_file(folder / fill.text(server.env_file)) if server.env_file else {}
    env |= {name: fill.setting(text) for name, text in server.env.items()}
    return replace(
        server,
        command=fill.text(words[0]),
        # In `sh -c "run $KEY"`, a variable that the entry itself sets is meant for that shell.
        args=tuple(fill.text(word, keep=env) for word in words[1:]),
        env=env,
        cwd=str(folder / fill.text(server.cwd)),
        url=fill.text(server.url),
        headers={name: fill.setting(text) for name, text in server.headers.items()},
    )


class _Variables:
    """The environment, with the variables that editors add to it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known = {
            "workspaceFolder": str(folder),
            "workspaceFolderBasename": folder.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
            **os.environ,
        }

    def text(self, text: str, keep: Collection[str] = ()) -> str:
        """Fill in a text. A `$NAME` that is not set stays, since it may be part of a password."""
        text = _VARIABLE.sub(lambda m: m[0] if m["bare"] in keep else self._value(m), text)
        return str(Path.home()) + text[1:] if text == "~" or text.startswith("~/") else text

    def setting(self, text: str) -> str:
        """Fill in the value of a variable or a header, where a lone `$NAME` has to be set."""
        if (lone := _ONLY_A_VARIABLE.fullmatch(text)) and lone[1] not in self._known:
            raise _unset(lone[1])
        return self.text(text)

    def _value(self, match: re.Match[str]) -> str:
        if match["bare"]:
            return self._known.get(match["bare"], match[0])
        if match["file"]:
            return _read(self._folder / self.text(match["file"])).strip()
        if match["name"] not in self._known and match["default"] is None:
            raise _unset(match["name"])
        return self._known.get(match["name"]) or self.text(match["default"] or "")


def _unset(name: str) -> ToolError:
    return ToolError(f"It needs the environment variable {one_line(name)}, which is not set.")


def _read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream  # `dotenv_values` would skip a bad line in silence

    lines = list(parse_stream(io.StringIO(_read(path))))
    if bad := next((line.original for line in lines if line.error), None):
        number = bad.line + bad.string.removesuffix(bad.string.lstrip()).count("\n")
        raise ToolError(f"{path}, line {number}: this is not NAME=VALUE. Fix it.")
    return {line.key: line.value for line in lines if line.key and line.value is not None}


def _read(path: Path) -> str:
    try:
        return unix_newlines(decode(read_file(path, "config", _MAX_FILE_BYTES)).text)
    except TermchatError as error:
        raise ToolError(error.message) from None


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line, posix=os.name == "posix")
    except ValueError:
        raise ToolError("Its command has a quote that is not closed.") from None
