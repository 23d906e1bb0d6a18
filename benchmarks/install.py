"""Times `make run` in a fresh clone, to the first screen: `python -m benchmarks.install CLONE...`

It compiles llama.cpp in each clone, so `make bench` leaves it out.
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.support.terminal import Terminal

_ALTERNATE_SCREEN = b"\x1b[?1049h"


def seconds_to_first_screen(clone: Path) -> float:
    """With no prebuilt wheel, and with pip's cache off."""
    if (clone / ".venv").exists():
        sys.exit(f"{clone} has a .venv, so it is not fresh.")
    with tempfile.TemporaryDirectory() as home:
        variables = dict(os.environ, TERMCHAT_HOME=home, PIP_NO_CACHE_DIR="1", PYTHONPATH="")
        variables.setdefault("TERMCHAT_WHEEL_INDEX", "")
        with Terminal("make", "run", env=variables, cwd=clone) as term:
            while _ALTERNATE_SCREEN not in term.output:
                if term.process.poll() is not None:
                    sys.exit(term.screen)
                term.read(1)
            term.wait_for_output("sk anything", term.output.find(_ALTERNATE_SCREEN))
            seconds: float = time.perf_counter() - term.started
            os.killpg(term.process.pid, signal.SIGHUP)  # make would not pass it on
            term.wait_for_exit()
            return seconds


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name}: {seconds_to_first_screen(Path(name)):.0f} s", flush=True)
