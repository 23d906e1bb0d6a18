"""What tests of the shell tool share."""

import os
from pathlib import Path

import psutil
import pytest

from termchat.tools.confinement import ConfinedFolder
from termchat.tools.sandbox import ShellSandbox

_PROBLEM = ShellSandbox(ConfinedFolder(Path(__file__).parent)).problem
_SKIPS = bool(_PROBLEM) and not os.environ.get("CI")
needs_sandbox = pytest.mark.skipif(_SKIPS, reason=f"no sandbox works: {_PROBLEM}")


def processes_with(argument: str) -> list[psutil.Process]:
    """Find a command by a telling argument, since its id in the sandbox means nothing outside."""
    return [p for p in psutil.process_iter(["cmdline"]) if argument in (p.info["cmdline"] or ())]
