"""Measures how fast tokens reach a client of `termchat serve`."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks import app
from benchmarks.material import CONTEXT, STORY, document
from benchmarks.measure import Result, alternate, require, sized
from benchmarks.servers import MODEL, Ask, ollama_with, stream_chat
from tests.support.peers import find_peer
from tests.support.real_models import LARGER_TEXT, TEXT, real_model
from tests.support.serving import termchat_server

_ROUNDS = 5
_TOKENS, _DEEP_TOKENS = sized(200, 20), sized(48, 4)
_TOKENS_A_SENTENCE = 12.3
_FLAGS = ("--ctx", str(CONTEXT), "--no-speculate", "--no-cache")
_WORK = f"Stream {_TOKENS} tokens through serve"


def serving() -> Iterator[Result]:
    for repo in sized([TEXT, LARGER_TEXT], [TEXT]):
        path, subject = real_model(repo).path, repo.rpartition("/")[2]
        with tempfile.TemporaryDirectory() as home, _servers(path) as servers:
            streams = _streams(servers, STORY, _TOKENS)
            run, served, peer = alternate(_ROUNDS, partial(_run, Path(home), path), *streams)
        yield Result(_WORK, subject, served, "termchat run", run, "tok/s", ">= 0.9")
        yield Result(_WORK, subject, served, "Ollama", peer, "tok/s")


def deep() -> Iterator[Result]:
    """Each prompt is read once, before it is timed."""
    with _servers(real_model(LARGER_TEXT).path) as servers:
        for depth in sized((2000, 8000), (100,)):
            prompt = f"{document(int(depth / _TOKENS_A_SENTENCE))}\n\n{STORY}"
            ours, ollama = alternate(_ROUNDS, *_streams(servers, prompt, _DEEP_TOKENS))
            read = servers[0]([prompt], 1).prompt_tokens
            require(abs(read - depth) < 0.03 * depth, f"The prompt has {read} tokens.")
            work = f"Decode {_DEEP_TOKENS} tokens at depth {depth:,}"
            yield Result(work, "360M", ours, "Ollama", ollama, "tok/s", ">= 1.1")


@contextmanager
def _servers(path: Path) -> Iterator[tuple[Ask, Ask | None]]:
    with ExitStack() as stack:
        home, ollama = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        url, _ = stack.enter_context(termchat_server(home, "-m", str(path), *_FLAGS))
        if find_peer("ollama"):
            server = stack.enter_context(ollama_with(home / "ollama", path))
            ollama = partial(stream_chat, server.url, MODEL, temperature=0)
        yield partial(stream_chat, url, path.stem, temperature=0), ollama


def _streams(
    servers: Iterable[Ask | None], prompt: str, count: int
) -> Iterator[Callable[[], float] | None]:
    """A contender for each server, which has then loaded its model and read the prompt."""

    def speed(ask: Ask) -> float:
        return ask([prompt], count).tokens_per_s

    for ask in servers:
        if ask:
            ask([prompt], 1)
        yield partial(speed, ask) if ask else None


def _run(home: Path, path: Path) -> float:
    """The engine's own rate with nothing to print, which is the hardest figure to match."""
    limits = ("--temperature", "0", "--ignore-eos", "--max-tokens", str(_TOKENS))
    return float(app.run(home, STORY, "-m", str(path), *_FLAGS, *limits)["timings"]["tokens_per_s"])
