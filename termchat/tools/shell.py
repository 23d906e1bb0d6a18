"""The built-in `shell` toolset."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from termchat.core.text import byte_size
from termchat.core.tools import SHELL, ToolSettings
from termchat.system.children import ProcessGroup
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.functions import builtin_tool
from termchat.tools.sandbox import ShellSandbox
from termchat.tools.tool import CallContext, Review, ToolOutput, Toolset

MAX_OUTPUT_BYTES = 10 * 10**6
_CHUNK = 2**16
_LAST_OUTPUT_S = 1.0
_SHOW_EVERY_S, _MOST_SHOWN_BYTES = 0.25, 4000
_HARMLESS_VARIABLES = (
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "NO_COLOR"),
    *("PATH", "PYTHONPATH", "NODE_PATH", "CLASSPATH", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH"),
    *("*_HOME", "*_ROOT", "GOPATH", "GOROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "CC", "CXX"),
    *("CFLAGS", "CXXFLAGS", "LDFLAGS", "TMPDIR", "SSH_AUTH_SOCK", "SSL_CERT_*", "HTTP*_PROXY"),
    *("NO_PROXY", "SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "TEMP", "TMP"),
)
"""A secret can go by any name, so a command gets only the variables that are known to hold none."""
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS")
_LOGIN = re.compile(r"[^/\s]+:[^/\s]+@|://[^/\s]+@")
_BLOCKED = re.compile(
    "(?i)read-only file system|permission denied|not permitted|network is unreachable"
    "|not resolve|name resolution|ENOTFOUND|EAI_AGAIN"
)
_GIT_HIDDEN = "[The sandbox hides .git here, since a private file may be in its history.]"


def shell_toolset(folder: ConfinedFolder, settings: ToolSettings) -> Toolset:
    sandbox = ShellSandbox(folder)

    def run(context: CallContext, command: str) -> ToolOutput:
        """Run a shell command in the user's working folder, and return what it prints."""
        details = (folder.root, _environment(settings.shell_env))
        if context.unconfined or sandbox.problem:
            return _ShellProcess(command, *details).wait(settings.timeout_s, context)
        with sandbox.confining(command) as arguments:
            output = _ShellProcess(arguments, *details).wait(settings.timeout_s, context)
        if sandbox.hides_git and re.search(r"\bgit\b", command):
            return replace(output, text=f"{output.text}\n{_GIT_HIDDEN}", blocked=output.failed)
        return replace(output, blocked=output.failed and bool(_BLOCKED.search(output.text)))

    def review(**_: object) -> Review:
        if not sandbox.problem:
            return Review(changes=folder.root, confined=True)
        caution = f"It would run unconfined: no sandbox works on this system ({sandbox.problem})."
        way_out = "To run commands all the same, set unconfined_shell = true under [tools]."
        return Review(
            changes=folder.root, caution=caution, way_out=way_out, waived=settings.unconfined_shell
        )

    about = f"any command, for up to {settings.timeout_s:g} s"
    return Toolset(SHELL, about, [builtin_tool(f"{SHELL}.run", run, review)])


def _environment(wanted: Sequence[str]) -> dict[str, str]:
    def is_harmless(name: str, value: str) -> bool:
        listed = any(fnmatchcase(name, pattern) for pattern in _HARMLESS_VARIABLES)
        return listed and not (_SECRET_NAME.search(name) or _LOGIN.search(value))

    return {k: v for k, v in os.environ.items() if k in wanted or is_harmless(k.upper(), v)}


class _ShellProcess:
    """A running command. It has no input or terminal, and its process group ends with it."""

    def __init__(self, command: str | list[str], folder: Path, env: Mapping[str, str]) -> None:
        self._group = ProcessGroup(
            command,
            shell=isinstance(command, str),
            cwd=folder,
            env=env,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._process = self._group.leader
        self._output, self._shown = bytearray(), 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait(self, timeout_s: float, context: CallContext) -> ToolOutput:
        deadline = time.monotonic() + timeout_s
        try:
            with context.calling(self._group.kill):
                while (status := self._process.poll()) is None and time.monotonic() < deadline:
                    self._show(context)
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(min(_SHOW_EVERY_S, deadline - time.monotonic()))
        finally:
            self._group.kill()
            self._process.wait()
        self._reader.join(_LAST_OUTPUT_S)  # a daemon that has left the group may hold the pipe
        self._show(context)
        ending = f"exit status {status}" if status else ""
        if status is None:
            ending = f"stopped at the time limit of {timeout_s:g} s"
        if len(self._output) > MAX_OUTPUT_BYTES:
            ending = f"stopped after printing {byte_size(MAX_OUTPUT_BYTES)}"
        text = bytes(self._output).decode(errors="replace").rstrip()
        return ToolOutput(f"{text}\n[{ending}]".lstrip("\n") if ending else text, (), bool(ending))

    def _show(self, context: CallContext) -> None:
        """Pass on what is new, or only the end of that if it comes too fast to be read."""
        end = len(self._output)
        if new := self._output[max(self._shown, end - _MOST_SHOWN_BYTES) : end]:
            context.show(new.decode(errors="replace"))
        self._shown = end

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while len(self._output) <= MAX_OUTPUT_BYTES:
                if not (chunk := pipe.read(_CHUNK)):
                    return
                self._output += chunk
            self._group.kill()
