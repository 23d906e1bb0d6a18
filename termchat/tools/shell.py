"""The built-in `shell` toolset."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from termchat.core.text import byte_size
from termchat.core.tools import SHELL
from termchat.tools.functions import builtin_tool
from termchat.tools.tool import StopSignal, ToolOutput, Toolset

MAX_OUTPUT_BYTES = 10 * 10**6
_CHUNK = 2**16
_LAST_OUTPUT_S = 1.0


def shell_toolset(folder: Path, timeout_s: float) -> Toolset:
    def run(command: str, stop: StopSignal) -> ToolOutput:
        """Run a shell command in the user's working folder, and return what it prints."""
        return _ShellProcess(command, folder).wait(timeout_s, stop)

    about = f"any command, for up to {timeout_s:g} s"
    return Toolset(SHELL, about, [builtin_tool(f"{SHELL}.run", run)])


class _ShellProcess:
    """A running command. It has no input or terminal, and its process group ends with it."""

    def __init__(self, command: str, folder: Path) -> None:
        self._process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._output = bytearray()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait(self, timeout_s: float, stop: StopSignal) -> ToolOutput:
        try:
            with stop.calling(self._kill):
                status = self._process.wait(timeout_s)
            ending = f"exit status {status}" if status else ""
        except subprocess.TimeoutExpired:
            ending = f"stopped at the time limit of {timeout_s:g} s"
        self._kill()
        self._process.wait()
        self._reader.join(_LAST_OUTPUT_S)  # a daemon that has left the group may hold the pipe
        if len(self._output) > MAX_OUTPUT_BYTES:
            ending = f"stopped after printing {byte_size(MAX_OUTPUT_BYTES)}"
        text = bytes(self._output).decode(errors="replace").rstrip()
        return ToolOutput(f"{text}\n[{ending}]".lstrip("\n") if ending else text, (), bool(ending))

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while len(self._output) <= MAX_OUTPUT_BYTES:
                if not (chunk := pipe.read(_CHUNK)):
                    return
                self._output += chunk
            self._kill()

    def _kill(self) -> None:
        with suppress(OSError):
            if os.name == "posix":
                os.killpg(self._process.pid, signal.SIGKILL)
            else:
                self._process.kill()
