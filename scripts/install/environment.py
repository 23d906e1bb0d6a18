"""Runs pip and Python in the virtual environment that is being filled."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from scripts.install.progress import StepProgress

_REDRAW_S = 0.25
_LINES_SHOWN, _COLUMNS_SHOWN = 20, 200


class Environment:
    """A virtual environment. Everything that its commands print goes to `log`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.log = folder, folder / "install.log"
        self._python = folder / "bin" / "python"
        self.log.write_text("")

    def pip(
        self, title: str, *arguments: str | Path, variables: Mapping[str, str] | None = None
    ) -> bool:
        return self.step(title, "-m", "pip", *arguments, variables=variables)

    def step(
        self, title: str, *arguments: str | Path, variables: Mapping[str, str] | None = None
    ) -> bool:
        """Run Python, and show its progress."""
        progress = StepProgress(title)
        with self.log.open(errors="replace") as output:
            output.seek(0, os.SEEK_END)
            with self._start(*arguments, variables=variables) as process:
                while process.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_REDRAW_S)
                    for line in output.readlines():
                        progress.note(line)
                    progress.draw()
        progress.finish()
        return process.returncode == 0

    def python(self, *arguments: str | Path) -> bool:
        return self._start(*arguments).wait() == 0

    def failure(self, what: str) -> str:
        """Return an error message with the last lines of the log, and where the rest is."""
        last = self.log.read_text(errors="replace").splitlines()[-_LINES_SHOWN:]
        shown = [line[:_COLUMNS_SHOWN] for line in last]
        return "\n".join([*shown, "", f"{what}. The whole output is in {self.log}."])

    def _start(
        self, *arguments: str | Path, variables: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        inherited = dict(os.environ, PIP_DISABLE_PIP_VERSION_CHECK="1", **(variables or {}))
        # With this set, llama.cpp builds without vector instructions, and runs far slower.
        inherited.pop("SOURCE_DATE_EPOCH", None)
        with self.log.open("a") as log:
            return subprocess.Popen(
                [self._python, *arguments], stdout=log, stderr=log, env=inherited
            )
