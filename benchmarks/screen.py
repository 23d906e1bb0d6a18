"""Measures what the screen costs the model, in a real pseudo-terminal."""

import re
import signal
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks import native, oterm
from benchmarks.app import running, seconds_until, settle
from benchmarks.material import TUTORIAL
from benchmarks.measure import Result, alternate, column, isolated, require, sized
from benchmarks.relay import Pace, relay
from termchat.store.sessions.file import SessionFile
from tests.support.real_models import TEXT, real_model
from tests.support.terminal import Terminal

_TOKENS = sized(600, 20)
_IDLE_S = sized(5, 0.1)
_FLAGS = ("--max-tokens", _TOKENS, "--ignore-eos", "--seed", 1)
_TURN_S = 0.7


def streaming() -> Iterator[Result]:
    path = real_model(TEXT).path
    loops = (partial(loop, path, 50, _TOKENS) for loop in (native.bare_decode, native.bare_sampled))
    pairs, peer = alternate(
        5,
        partial(relay, _on_screen, *loops),
        (lambda: [oterm.on_screen(program, path, TUTORIAL, _TOKENS)])
        if (program := oterm.PROGRAM)
        else None,
    )
    work = ("Tokens on screen, Markdown with code", "135M", column(pairs, 0))
    yield Result(*work, "bare loop", column(pairs, 1), "tok/s", ">= 0.9")
    yield Result(*work, "the same, sampling", column(pairs, 2), "tok/s", ">= 0.93")
    yield Result(*work, "oterm on Ollama", column(peer, 0), "tok/s")


def ui_thread() -> Iterator[Result]:
    chats = {"new chat": 0, "10,000 messages": sized(10_000, 10)}
    loads = alternate(3, *(partial(_ui_load, messages) for messages in chats.values()))
    for subject, rounds in zip(chats, loads, strict=True):
        for index, (when, target) in enumerate([("streaming", "<= 0.06"), ("idle", "<= 0.01")]):
            work = (f"UI thread while {when}", subject, column(rounds, index))
            yield Result(*work, "one core", [100], "%", target)


def long_chat() -> Iterator[Result]:
    long, short = _longest_waits(sized(100_000, 10)), _longest_waits(sized(100, 2))
    work = "Longest wait for a key while a message is sent"
    yield Result(work, "100,000 messages", long, "100 messages", short, "ms")


def memory() -> Iterator[Result]:
    """Both sides have read as much of the conversation as the app keeps in its context."""
    with running(messages=sized(1000, 4)) as term:
        term.wait_for(r"[1-9][\d,]*/[\d,]+")
        settle(term)
        ours = psutil.Process(term.process.pid).memory_info().rss / 1e6
        (used,) = re.findall(r"([\d,]+)/[\d,]+", term.screen.splitlines()[-1])
    read = int(used.replace(",", ""))
    bare = isolated(native.bare_memory, real_model(TEXT).path, read)()
    work = "Memory above the bare loop, 1,000 messages"
    yield Result(work, f"135M, {bare:.0f} MB bare", [ours - bare], "allowance", [120], "MB", "<= 1")


def _on_screen(pace: Pace) -> float:
    """From the first token until the reply's last line is drawn. Between turns, the app is stopped.

    Its timers run on meanwhile, so it draws and saves a little more often than it otherwise would.
    """
    with tempfile.TemporaryDirectory() as home, running(*_FLAGS, home=Path(home)) as term:
        _type_the_question(term)
        since, spent = len(term.output), 0.0
        term.press("enter")
        while term.output.find(b"tok/s", since) < 0:
            started = time.perf_counter()
            term.process.send_signal(signal.SIGCONT)
            while term.output.find(b"tok/s", since) < 0 and time.perf_counter() < started + _TURN_S:
                term.read(0.1)
            term.process.send_signal(signal.SIGSTOP)
            spent += time.perf_counter() - started
            pace.hand_over()
            assert term.process.poll() is None
        term.process.send_signal(signal.SIGCONT)
        settle(term)  # the reply is saved after it is drawn
        reply = SessionFile(*Path(home).glob("termchat/sessions/*.toml")).read().branch()[-1]
    assert reply.timings
    require("```" in reply.text, "The reply has no code.")
    require(reply.timings.first_token_s < _TURN_S, "The first token came after the first turn.")
    return (_TOKENS - 1) / (spent - reply.timings.first_token_s)


def _ui_load(messages: int) -> tuple[float, float]:
    """The UI thread's share of a core, in percent, from Enter to the reply's end and afterwards."""
    with running(*_FLAGS, "--ctx", 2048, messages=messages) as term:
        _type_the_question(term)
        before = _ui_seconds(term)
        elapsed = seconds_until(term, "\r", "tok/s")
        busy = (_ui_seconds(term) - before) / elapsed
        settle(term)
        before = _ui_seconds(term)
        term.idle(_IDLE_S)
        return 100 * busy, 100 * (_ui_seconds(term) - before) / _IDLE_S


def _longest_waits(messages: int) -> list[float]:
    """For each of three messages, over the three seconds after Enter."""
    letters, waits = map(chr, range(0x4E00, 0x9FFF)), []
    with running("--max-tokens", 20, "--ctx", 512, messages=messages) as term:
        for _ in range(sized(3, 1)):
            _type_the_question(term)
            term.press("enter")
            until, times = time.monotonic() + sized(3, 0.1), []
            while time.monotonic() < until:
                times.append(seconds_until(term, letter := next(letters), letter))
                term.idle(0.05)
            waits.append(1000 * max(times))
    return waits


def _type_the_question(term: Terminal) -> None:
    settle(term)
    term.type(TUTORIAL)
    settle(term)


def _ui_seconds(term: Terminal) -> float:
    thread = psutil.Process(term.process.pid).threads()[0]
    return thread.user_time + thread.system_time
