"""Measures how fast tokens reach a client of `termchat serve`."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.measure import Result, alternate

_ROUNDS = 5
_TOKENS = 200
_PROMPT = "Write a very long story about a lighthouse keeper."
_WORK = f"Stream {_TOKENS} tokens through serve"


def serving() -> Iterator[Result]:
    from tests.support.peers import find_peer, ollama_server
    from tests.support.real_models import LARGER_TEXT, TEXT, real_model
    from tests.support.serving import termchat_server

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
    from tests.support.serving import TERMCHAT, environment

    limits = ("--temperature", "0", "--ignore-eos", "--max-tokens", str(_TOKENS))
    command = [*TERMCHAT, "run", _PROMPT, "--json", *flags, *limits]
    done = subprocess.run(
        command, env=environment(home), input=b"", capture_output=True, check=True
    )
    return float(json.loads(done.stdout)["timings"]["tokens_per_s"])


def _streamed(url: str, model: str) -> float:
    """Timed at the client, from the first token to the last."""
    from tests.support.serving import client

    body = {
        "model": model,
        "messages": [{"role": "user", "content": _PROMPT}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": 0,
        "max_tokens": _TOKENS,
        "ignore_eos": True,
    }
    arrivals, count = [], 0
    with client(url) as http, http.stream("POST", "/v1/chat/completions", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if line.startswith("data: {"):
                chunk = json.loads(line.removeprefix("data: "))
                if any(choice["delta"].get("content") for choice in chunk["choices"]):
                    arrivals.append(time.perf_counter())
                if chunk.get("usage"):
                    count = chunk["usage"]["completion_tokens"]
    return (count - 1) / (arrivals[-1] - arrivals[0])
