"""Starts the real app for a benchmark, in a home of its own."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.material import CONTEXT, save_conversation
from benchmarks.measure import sized
from tests.support.real_models import TEXT, real_model
from tests.support.serving import environment
from tests.support.terminal import TERMCHAT, Terminal

SIZE = (120, 40)


@contextmanager
def running(
    *flags: object, model: str = TEXT, messages: int = 0, home: Path | None = None
) -> Iterator[Terminal]:
    """On a saved conversation, if `messages` is given."""
    with tempfile.TemporaryDirectory() as folder:
        home = home or Path(folder)
        if messages:
            flags = ("-r", save_conversation(Path(folder, "long.toml"), messages), *flags)
        usual = ("-m", real_model(model).path, "--ctx", CONTEXT, "--no-speculate")
        with Terminal(TERMCHAT, *usual, *flags, env=environment(home), size=SIZE) as term:
            yield term


def run(home: Path, *arguments: str) -> Any:
    """What `termchat run --json` prints."""
    command = [TERMCHAT, "run", "--json", "--no-speculate", *arguments]
    return json.loads(subprocess.check_output(command, env=environment(home), input=b""))


def settle(term: Terminal) -> None:
    """Wait until the model is loaded and has read ahead, so that nothing is drawn any more."""
    term.wait_for_output("CPU")
    seen = -1
    while seen != len(term.output):
        seen = len(term.output)
        term.idle(sized(2, 0.15))


def seconds_until(term: Terminal, keys: str, shown: str) -> float:
    since, started = len(term.output), time.perf_counter()
    term.type(keys)
    return term.wait_for_output(shown, since) - started
