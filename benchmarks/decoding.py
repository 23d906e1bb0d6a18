"""Measures decoding, through the runtime that every front uses."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import native
from benchmarks.material import CONTEXT, STORY, document
from benchmarks.measure import Result, alternate, column, isolated, own_home, require, sized
from benchmarks.relay import Pace, relay
from benchmarks.servers import SERVERS, Start
from termchat import Model
from termchat.core.protocol import Engine, Event, Listener, TokenGenerated
from termchat.engine.thread import EngineThread
from termchat.runtime.runtime import Runtime
from termchat.runtime.workspace import Flags, Workspace
from termchat.system.cache import Cache
from tests.support.real_models import TEXT, real_model

_TOKENS = sized(1500, 60)


def decode() -> Iterator[Result]:
    path = real_model(TEXT).path
    contenders = (
        partial(_ours, path, _TOKENS),
        partial(native.bare_decode, path, 40, _TOKENS),
        partial(native.class_decode, path, STORY, _TOKENS),
    )
    (rounds,) = alternate(3, partial(relay, *contenders))
    work = (f"Decode {_TOKENS:,} tokens", "135M", column(rounds, 0))
    yield Result(*work, "bare loop", column(rounds, 1), "tok/s", ">= 0.95")
    yield Result(*work, "Llama class", column(rounds, 2), "tok/s")
    for name, start in SERVERS.items():
        if start is None:
            yield Result(*work, name, [], "tok/s")
            continue
        (pairs,) = alternate(3, partial(_beside, start, path))
        length = f"Decode {pairs[0][2]:,} tokens"
        yield Result(length, "135M", column(pairs, 0), name, column(pairs, 1), "tok/s")


def warm() -> Iterator[Result]:
    path, count = real_model(TEXT).path, sized(600, 60)
    contenders = partial(_ours, path, count, others=4), partial(native.bare_decode, path, 40, count)
    (rounds,) = alternate(3, partial(relay, *contenders))
    work = (f"Decode {count} tokens, with four other conversations warm", "135M", column(rounds, 0))
    yield Result(*work, "bare loop", column(rounds, 1), "tok/s", ">= 0.95")


def _beside(start: Start, path: Path) -> tuple[float, float, int]:
    """Ollama may end its reply early, and early tokens are quicker, so ours is cut to match."""
    with tempfile.TemporaryDirectory() as home, start(Path(home), path) as ask:
        theirs = ask([STORY], _TOKENS)
    ours = isolated(_ours, path, theirs.reply_tokens)()
    return ours, theirs.tokens_per_s, theirs.reply_tokens


def _ours(path: Path, count: int, pace: Pace | None = None, *, others: int = 0) -> float:
    """`others` conversations of 400 tokens are read first, and must be warm afterwards."""
    pace, timed = pace or Pace(), False

    def start_engine(listener: Listener) -> Engine:
        def listen(event: Event) -> None:
            listener(event)
            if timed and isinstance(event, TokenGenerated):
                pace.token()

        return EngineThread(listen, Cache(None))

    flags = Flags(model=str(path), loading={"ctx": CONTEXT, "speculate": False})
    with own_home(), Model(Runtime(Workspace(flags), start_engine)) as model:
        chats = [model.chat(max_tokens=1) for _ in range(others)]
        for number, chat in enumerate(chats):
            chat.send(f"Log {number}. {document(sized(31, 1))}").answer()
        timed = True
        model.chat().send(STORY, max_tokens=count, ignore_eos=True, seed=1).answer()
        timed = False
        cached = [chat.send("Why?").answer().usage.cached_tokens for chat in chats]
    require(all(tokens > 350 for tokens in cached), "A conversation went cold.")
    return pace.tokens_per_s
