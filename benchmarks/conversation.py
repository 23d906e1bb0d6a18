"""Measures the waiting in a whole conversation, with no time for work while the user types."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.material import CONTEXT, document
from benchmarks.measure import Result, alternate, isolated, sized
from benchmarks.servers import SERVERS, Ask, Start, Timed, on_each
from termchat.system.cache import Cache
from tests.support.driver import Driver, chat
from tests.support.real_models import LARGER_TEXT, real_model

_REPLY_TOKENS = 48
_BEFORE_RESTART = (
    ("send", "I am writing the history of a small harbour. Explain at length how to begin."),
    (
        "send",
        f"Here is its log:\n\n{document(sized(140, 2))}\n\nDescribe at length what it records.",
    ),
    ("send", "Describe at length the keeper's work."),
    ("edit", "Describe at length the pilot's work."),
    ("send", "Write a long paragraph on the fog bell."),
    ("retry", ""),
)
_AFTER_RESTART = (
    ("send", "Write a long paragraph on the north pier."),
    ("send", "Suggest five titles, and explain each."),
    ("send", "Write a long opening paragraph."),
    ("send", "Write a long closing paragraph."),
)


def conversation() -> Iterator[Result]:
    return ten_turns(real_model(LARGER_TEXT).path, "360M", SERVERS, rounds=2)


def ten_turns(
    path: Path, subject: str, peers: Mapping[str, Start | None], rounds: int
) -> Iterator[Result]:
    def ours() -> float:
        with tempfile.TemporaryDirectory() as home:
            before, turns = isolated(_play, termchat, Path(home), path, _BEFORE_RESTART, [])()
            return before + isolated(_play, termchat, Path(home), path, _AFTER_RESTART, turns)()[0]

    def served(start: Start, home: Path) -> float:
        before, turns = _play(start, home, path, _BEFORE_RESTART, [])
        return before + _play(start, home, path, _AFTER_RESTART, turns)[0]

    waits, *servers = alternate(rounds, ours, *on_each(served, peers))
    for name, theirs in zip(peers, servers, strict=True):
        target = "<= 0.5" if name == "Ollama" else ""
        yield Result(
            "Waiting for first tokens over ten turns", subject, waits, name, theirs, "s", target
        )


def _play(
    start: Start, home: Path, model: Path, steps: tuple[tuple[str, str], ...], turns: list[str]
) -> tuple[float, list[str]]:
    waited = 0.0
    with start(home, model) as ask:
        for step, text in steps:
            turns = {"send": [*turns, text], "edit": [*turns[:-2], text], "retry": turns[:-1]}[step]
            timed = ask(turns, _REPLY_TOKENS)
            waited += timed.first_token_s
            turns = [*turns, timed.text]
    return waited, turns


@contextmanager
def termchat(home: Path, model: Path) -> Iterator[Ask]:
    def ask(turns: Sequence[str], count: int) -> Timed:
        reply = driver.generate(
            chat(*turns, owner="chat"), max_tokens=count, ignore_eos=True, seed=1
        )
        timings = reply.end.timings
        return Timed(
            reply.text,
            timings.first_token_s,
            timings.tokens_per_s,
            reply.usage.prompt_tokens,
            reply.usage.completion_tokens,
            reply.usage.cached_tokens,
        )

    with Driver(Cache(home)) as driver:
        driver.load(model, ctx=CONTEXT, speculate=False)
        yield ask
