"""Measures what the screen costs the model, in a real pseudo-terminal."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import native, oterm
from benchmarks.app import running, seconds_until, settle
from benchmarks.material import TUTORIAL
from benchmarks.measure import Result, alternate, column, isolated
from termchat.store.session_file import SessionFile
from tests.support.real_models import TEXT, real_model
from tests.support.terminal import Terminal

_TOKENS = 600
_IDLE_S = 5
_FLAGS = ("--max-tokens", _TOKENS, "--ignore-eos", "--seed", 1)
_CORE = [100.0]


def streaming() -> Iterator[Result]:
    path = real_model(TEXT).path
    ours, bare, peer = alternate(
        5,
        _new_chat,
        isolated(native.bare_decode, path, 50, _TOKENS),
        (lambda: oterm.on_screen(path, TUTORIAL, _TOKENS)) if oterm.AVAILABLE else None,
    )
    work = ("Tokens on screen, Markdown with code", "135M", column(ours, 0))
    yield Result(*work, "bare loop", bare, "tok/s", ">= 0.8")
    yield Result(*work, "oterm on Ollama", peer, "tok/s")
    yield from _thread_results("new chat", column(ours, 1), column(ours, 2))


def long_chat() -> Iterator[Result]:
    def once() -> tuple[float, float]:
        with running(*_FLAGS, "--ctx", 2048, messages=10_000) as term:
            return _stream(term)[1:]

    (rounds,) = alternate(3, once)
    yield from _thread_results("10,000 messages", column(rounds, 0), column(rounds, 1))


def memory() -> Iterator[Result]:
    """Both sides have read as much of the conversation as the app keeps in its context."""
    with running(messages=1000) as term:
        settle(term)
        ours = psutil.Process(term.process.pid).memory_info().rss / 1e6
        read = int(term.screen.splitlines()[-1].split()[1].partition("/")[0].replace(",", ""))
    bare = isolated(native.bare_memory, real_model(TEXT).path, read)()
    work = "Memory above the bare loop, 1,000 messages"
    yield Result(work, f"135M, {bare:.0f} MB bare", [ours - bare], "allowance", [120], "MB", "<= 1")


def _new_chat() -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as home, running(*_FLAGS, home=Path(home)) as term:
        elapsed, busy, idle = _stream(term)
        reply = SessionFile(*Path(home).glob("termchat/sessions/*.toml")).read().branch()[-1]
    assert "```" in reply.text
    return (_TOKENS - 1) / (elapsed - reply.timings.first_token_s), busy, idle


def _stream(term: Terminal) -> tuple[float, float, float]:
    """Seconds from Enter to the reply's last line, and the UI thread's load then and afterwards."""
    settle(term)
    term.type(TUTORIAL)
    settle(term)
    before = _ui_seconds(term)
    elapsed = seconds_until(term, "\r", "tok/s")
    busy = (_ui_seconds(term) - before) / elapsed
    settle(term)
    before, started = _ui_seconds(term), time.perf_counter()
    term.idle(_IDLE_S)
    return elapsed, 100 * busy, 100 * (_ui_seconds(term) - before) / (time.perf_counter() - started)


def _ui_seconds(term: Terminal) -> float:
    thread = psutil.Process(term.process.pid).threads()[0]
    return thread.user_time + thread.system_time


def _thread_results(subject: str, busy: list[float], idle: list[float]) -> Iterator[Result]:
    yield Result("UI thread while streaming", subject, busy, "one core", _CORE, "%", "<= 0.06")
    yield Result("UI thread when idle", subject, idle, "one core", _CORE, "%", "<= 0.01")
