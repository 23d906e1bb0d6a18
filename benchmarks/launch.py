"""Measures how soon the app and its dialogs answer, in a real pseudo-terminal."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.app import SIZE, running, seconds_until, settle
from benchmarks.material import save_conversation
from benchmarks.measure import Result, alternate, column, sized
from tests.support.terminal import Terminal
from tests.support.tiny import tiny_model

_ROUNDS = 7
_MINIMAL_APP = """
from textual.app import App
from textual.widgets import TextArea

class Minimal(App):
    def compose(self):
        yield TextArea(placeholder="Ask anything")

Minimal().run()
"""


def launch() -> Iterator[Result]:
    def minimal() -> float:
        with Terminal(sys.executable, "-c", _MINIMAL_APP, size=SIZE) as term:
            return _until_typing_shows(term)

    launches = (partial(_launch, messages) for messages in (0, sized(1000, 2), sized(10_000, 4)))
    theirs, empty, long, longer = alternate(_ROUNDS, minimal, *launches)
    work = "Launch until typing shows"
    yield Result(work, "new chat", empty, "minimal Textual app", theirs, "s", "<= 2")
    yield Result(work, "1,000 messages", long, "empty launch", empty, "s", "<= 1.5")
    yield Result(work, "10,000 messages", longer, "empty launch", empty, "s", "<= 2.5")


def dialogs() -> Iterator[Result]:
    """With nothing cached. The text searched for is in the oldest conversation alone."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "termchat")
        (home / "models").mkdir(parents=True)
        for number in range(sized(200, 2)):
            tiny_model(home / "models" / f"shelved-{number}.gguf", seed=number)
        save_conversation(home / "sessions" / "needle.toml", 10)
        for number in range(sized(1999, 2)):
            save_conversation(home / "sessions" / f"chat-{number}.toml", 10)

        def once() -> tuple[float, ...]:
            shutil.rmtree(home / "cache", ignore_errors=True)
            with running(home=Path(folder)) as term:
                settle(term)
                listed = seconds_until(term, "\x12", "Problems chat-")
                found = seconds_until(term, "needle", "Problems needle")
                term.press("escape")
                settle(term)
                return listed, found, seconds_until(term, "\x0c", "shelved-")

        ours, launches = alternate(3, once, lambda: (_launch(0),))
    empty = column(launches, 0)
    for index, (work, subject) in enumerate(
        [
            ("First results of listing", "2,000 conversations"),
            ("First result of a search", "2,000 conversations"),
            ("Open the picker", "200 models"),
        ]
    ):
        yield Result(work, subject, column(ours, index), "empty launch", empty, "s", "<= 1")


def _launch(messages: int) -> float:
    with running(messages=messages) as term:
        return _until_typing_shows(term, f"smallest_{messages - 1}" if messages else "")


def _until_typing_shows(term: Terminal, also: str = "") -> float:
    term.wait_for_output("sk anything")
    term.type("¶")
    term.wait_for_output(also)
    return term.wait_for_output("¶") - term.started
