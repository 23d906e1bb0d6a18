"""Measures how fast a client of `termchat serve` gets embeddings, beside Ollama."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx

from benchmarks.material import document
from benchmarks.measure import Result, alternate, sized
from tests.support.peers import find_peer, ollama_server
from tests.support.real_models import EMBEDDING, real_model
from tests.support.serving import client, termchat_server

_ROUNDS = 3
_SENTENCES = sized(1000, 10)
_SINGLY = sized(100, 2)


def embedding() -> Iterator[Result]:
    path, sentences = real_model(EMBEDDING).path, _sentences()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        urls = [stack.enter_context(termchat_server(home, "-m", str(path)))[0]]
        if find_peer("ollama"):
            ollama = stack.enter_context(ollama_server(home / "ollama"))
            ollama.create(path.stem, path)
            urls.append(ollama.url)
        rates = [partial(_rate, stack.enter_context(client(url)), path.stem) for url in urls]
        for rate in rates:
            rate([sentences[:10]])  # loads the model
        for work, requests, target in (
            (f"Embed {_SENTENCES:,} sentences in one request", [sentences], ">= 1"),
            (f"Embed {_SINGLY} sentences, one a request", [[s] for s in sentences[:_SINGLY]], ""),
        ):
            ours, *peer = alternate(_ROUNDS, *(partial(rate, requests) for rate in rates))
            theirs = peer[0] if peer else []
            yield Result(work, "all-MiniLM-L6-v2", ours, "Ollama", theirs, "sentences/s", target)


def _sentences() -> list[str]:
    """No two alike, and of one to three clauses."""
    clauses, pick = iter(document(3 * _SENTENCES).split(". ")), random.Random(1).randint
    return [", and ".join(next(clauses) for _ in range(pick(1, 3))) for _ in range(_SENTENCES)]


def _rate(http: httpx.Client, model: str, requests: list[list[str]]) -> float:
    started, count = time.perf_counter(), 0
    for texts in requests:
        answer = http.post("/api/embed", json={"model": model, "input": texts}).raise_for_status()
        count += len(answer.json()["embeddings"])
    return count / (time.perf_counter() - started)
