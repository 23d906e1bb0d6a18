"""Measures how fast tokens reach a client of `termchat serve`."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.material import STORY
from benchmarks.measure import Result, alternate
from benchmarks.servers import stream_chat
from tests.support.peers import find_peer, ollama_server
from tests.support.real_models import LARGER_TEXT, TEXT, real_model
from tests.support.serving import TERMCHAT, environment, termchat_server

_ROUNDS = 5
_TOKENS = 200
_WORK = f"Stream {_TOKENS} tokens through serve"


def serving() -> Iterator[Result]:
    for repo in (TEXT, LARGER_TEXT):
        path, subject = real_model(repo).path, repo.rpartition("/")[2]
        flags = ("-m", str(path), "--no-speculate", "--no-cache")
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url, _ = stack.enter_context(termchat_server(home, *flags))
            streams = [partial(_streamed, url, path.stem)]
            if find_peer("ollama"):
                ollama = stack.enter_context(ollama_server(home / "ollama"))
                ollama.create("model", path)
                streams.append(partial(_streamed, ollama.url, "model"))
            for stream in streams:
                stream()  # loads the model
            run, served, *peer = alternate(_ROUNDS, partial(_run, home, flags), *streams)
        yield Result(_WORK, subject, served, "termchat run", run, "tok/s", ">= 0.9")
        yield Result(_WORK, subject, served, "Ollama", peer[0] if peer else [], "tok/s")


def _run(home: Path, flags: tuple[str, ...]) -> float:
    """The engine's own rate with nothing to print, which is the hardest figure to match."""
    limits = ("--temperature", "0", "--ignore-eos", "--max-tokens", str(_TOKENS))
    command = [*TERMCHAT, "run", STORY, "--json", *flags, *limits]
    done = subprocess.run(
        command, env=environment(home), input=b"", capture_output=True, check=True
    )
    return float(json.loads(done.stdout)["timings"]["tokens_per_s"])


def _streamed(url: str, model: str) -> float:
    return stream_chat(url, model, [STORY], _TOKENS, temperature=0).tokens_per_s
