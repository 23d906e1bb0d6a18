"""Measures several replies at once, as the clients of `termchat serve` see them."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks import native
from benchmarks.material import CONTEXT, STORY, document
from benchmarks.measure import Result, alternate, isolated, require, sized
from benchmarks.servers import MODEL, Timed, ollama_with, stream_chat
from termchat.engine.kv.snapshots import IDLE_AFTER_S
from tests.support.peers import find_peer
from tests.support.real_models import LARGER_TEXT, real_model
from tests.support.serving import termchat_server

_CLIENTS, _TOKENS = 8, sized(64, 4)
_SUBJECTS = ("fox", "pilot", "baker", "river", "clock", "garden", "storm", "library")
_FOR_BURSTS = ("--flash-attention", "on", "--no-mmap")
_numbers = itertools.count(100)
Ask = Callable[..., Timed]


def parallel() -> Iterator[Result]:
    """Every prompt is new, so that neither server has it in its cache."""
    with _servers() as (ours, ollama), _servers(*_FOR_BURSTS, peer=False) as (tuned, _):
        first = ours([_prompt()], 1)
        sizes = (first.cached_tokens, first.prompt_tokens - first.cached_tokens, _TOKENS)
        bare = partial(
            isolated, native.bare_batched, real_model(LARGER_TEXT).path, _CLIENTS, *sizes
        )
        loops = bare(as_ollama=False), bare(as_ollama=True)
        usual, peer, burst = (ask and partial(_total, ask) for ask in (ours, ollama, tuned))
        loop, mine, _, theirs, mine_tuned, limit = alternate(
            7, loops[0], usual, _let_it_tidy_up, peer, burst, loops[1]
        )
    # Ollama has the same kernels, so each bare loop is the limit for its settings. The tenth that
    # the targets leave goes on HTTP, on sampling, and on replies that start and end apart.
    work, name = f"{_CLIENTS} requests at once", f"Ollama, {_CLIENTS} parallel"
    yield Result(work, "360M", mine, "bare batched loop", loop, "tok/s", ">= 0.9")
    yield Result(work, "360M", mine, name, theirs, "tok/s", ">= 0.85")
    work = f"The same with {' '.join(_FOR_BURSTS)}"
    yield Result(work, "360M", mine_tuned, "bare loop as Ollama", limit, "tok/s")
    yield Result(work, "360M", mine_tuned, name, theirs, "tok/s", ">= 0.9")
    yield Result("The limit: that bare loop", "360M", limit, name, theirs, "tok/s")


def shared_prompt() -> Iterator[Result]:
    def total(ask: Ask) -> float:
        return _total(partial(ask, system=f"Log {next(_numbers)}. {document(sized(84, 2))}"))

    with _servers() as (ours, ollama):
        rounds = alternate(2, partial(total, ours), ollama and partial(total, ollama))
    work = f"{_CLIENTS} at once, behind a new 1,000-token system prompt"
    yield Result(work, "360M", rounds[0], "Ollama", rounds[1], "tok/s", ">= 5")


def few_at_once() -> Iterator[Result]:
    with _servers(peer=False) as (ask, _):
        for count in (2, 3):
            together, apart = alternate(
                5, partial(_total, ask, count), partial(_total, ask, count, at_once=1)
            )
            work = (f"{count} requests at once", "360M", together)
            yield Result(*work, "one after another", apart, "tok/s", ">= 0.95")

        def first_token() -> float:
            return statistics.median(ask([_prompt()], 1).first_token_s for _ in range(3))

        def beside_a_long_reply() -> float:
            with ThreadPoolExecutor(1) as pool:
                long = pool.submit(ask, [STORY], 150)
                time.sleep(sized(0.5, 0))
                waited = first_token()
                require(not long.done(), "The long reply ended too soon.")
            return waited

        busy, idle = alternate(3, beside_a_long_reply, first_token)
    yield Result("First token during a long reply", "360M", busy, "when idle", idle, "s", "<= 3")


@contextmanager
def _servers(*options: str, peer: bool = True) -> Iterator[tuple[Ask, Ask | None]]:
    path, ollama = real_model(LARGER_TEXT).path, None
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        flags = ("-m", str(path), "--ctx", str(CONTEXT), "--no-speculate", "--no-cache")
        url, _ = stack.enter_context(termchat_server(home, *flags, *options))
        ours = partial(stream_chat, url, path.stem, temperature=0.8)
        if peer and find_peer("ollama"):
            settings = {"OLLAMA_NUM_PARALLEL": str(_CLIENTS), "OLLAMA_CONTEXT_LENGTH": "2048"}
            server = stack.enter_context(ollama_with(home / "ollama", path, **settings))
            ollama = partial(stream_chat, server.url, MODEL, temperature=0.8)
        for ask in filter(None, (ours, ollama)):
            ask([_prompt()], 8)  # loads the model
        yield ours, ollama


def _let_it_tidy_up() -> float:
    """Once idle, the server copies a burst's caches aside, which would slow the next contender."""
    time.sleep(seconds := sized(IDLE_AFTER_S + 1, 0))
    return seconds


def _prompt() -> str:
    number = next(_numbers)
    return f"Story {number}: write a very long one about a {_SUBJECTS[number % len(_SUBJECTS)]}."


def _total(ask: Ask, count: int = _CLIENTS, at_once: int = _CLIENTS) -> float:
    """The tokens of all replies, over the time from the first request to the last token."""
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        replies = list(pool.map(lambda _: ask([_prompt()], _TOKENS), range(count)))
    return sum(reply.reply_tokens for reply in replies) / (time.perf_counter() - started)
