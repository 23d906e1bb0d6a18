"""Measures how fast tokens reach a client of `termchat serve`."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import app
from benchmarks.material import STORY
from benchmarks.measure import Result, alternate, sized
from benchmarks.servers import MODEL, ollama_with, stream_chat
from tests.support.peers import find_peer
from tests.support.real_models import LARGER_TEXT, TEXT, real_model
from tests.support.serving import termchat_server

_ROUNDS = 5
_TOKENS = sized(200, 20)
_WORK = f"Stream {_TOKENS} tokens through serve"


def serving() -> Iterator[Result]:
    for repo in sized([TEXT, LARGER_TEXT], [TEXT]):
        path, subject = real_model(repo).path, repo.rpartition("/")[2]
        flags = ("-m", str(path), "--no-speculate", "--no-cache")
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url, _ = stack.enter_context(termchat_server(home, *flags))
            streams = [partial(_streamed, url, path.stem)]
            if find_peer("ollama"):
                ollama = stack.enter_context(ollama_with(home / "ollama", path))
                streams.append(partial(_streamed, ollama.url, MODEL))
            for stream in streams:
                stream()  # loads the model
            run, served, *peer = alternate(_ROUNDS, partial(_run, home, flags), *streams)
        yield Result(_WORK, subject, served, "termchat run", run, "tok/s", ">= 0.9")
        yield Result(_WORK, subject, served, "Ollama", peer[0] if peer else [], "tok/s")


def _run(home: Path, flags: tuple[str, ...]) -> float:
    """The engine's own rate with nothing to print, which is the hardest figure to match."""
    limits = ("--temperature", "0", "--ignore-eos", "--max-tokens", str(_TOKENS))
    return float(app.run(home, STORY, *flags, *limits)["timings"]["tokens_per_s"])


def _streamed(url: str, model: str) -> float:
    return stream_chat(url, model, [STORY], _TOKENS, temperature=0).tokens_per_s
