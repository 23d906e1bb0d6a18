"""Ollama and llama-server as contenders, behind one interface."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.material import CONTEXT
from termchat.system.cpus import default_threads
from tests.support.peers import Ollama, find_peer, ollama_server
from tests.support.serving import client, llama_server, wait_for

MODEL = "model"


@dataclass(frozen=True)
class Timed:
    text: str
    first_token_s: float
    tokens_per_s: float
    prompt_tokens: int
    reply_tokens: int
    cached_tokens: int


Ask = Callable[[Sequence[str], int], Timed]
"""Takes the turns so far, the user's first, and the reply's length."""
Start = Callable[[Path, Path], AbstractContextManager[Ask]]
"""Takes a folder that outlasts a restart, and the model. Yields once the model is loaded."""


@contextmanager
def ollama_with(home: Path, model: Path, template: str = "", **settings: str) -> Iterator[Ollama]:
    """Ollama, with `model` loaded under the name `MODEL`."""
    with ollama_server(home, **{"OLLAMA_CONTEXT_LENGTH": str(CONTEXT)} | settings) as server:
        if not (modelfile := home / "Modelfile").exists():
            modelfile.write_text(f"FROM {model}\n" + (template and f'TEMPLATE """{template}"""\n'))
            server.run("create", MODEL, "-f", str(modelfile))
        with client(server.url) as http:
            http.post("/api/generate", json={"model": MODEL}).raise_for_status()
        yield server


@contextmanager
def ollama(home: Path, model: Path) -> Iterator[Ask]:
    with ollama_with(home, model) as server:
        yield _asker(server.url)


@contextmanager
def llama_cpp_url(home: Path, model: Path, *flags: str) -> Iterator[str]:
    """llama-server, with `model` loaded."""
    usual = ("-c", str(CONTEXT), "-t", str(default_threads()), "-np", "1")
    with llama_server(home, model, *usual, *flags) as url:
        wait_until_loaded(url)
        yield url


@contextmanager
def llama_cpp_server(home: Path, model: Path) -> Iterator[Ask]:
    with llama_cpp_url(home, model) as url:
        yield _asker(url)


SERVERS: dict[str, Start | None] = {
    "Ollama": ollama if find_peer("ollama") else None,
    "llama-server": llama_cpp_server if find_peer("llama-server") else None,
}


def on_each(
    work: Callable[[Start, Path], float], servers: Mapping[str, Start | None] = SERVERS
) -> list[Callable[[], float] | None]:
    """A contender for each server, in their order."""

    def contender(start: Start) -> Callable[[], float]:
        def run() -> float:
            with tempfile.TemporaryDirectory() as home:
                return work(start, Path(home))

        return run

    return [start and contender(start) for start in servers.values()]


def wait_until_loaded(url: str) -> None:
    with client(url) as http:
        wait_for(lambda: http.get("/health").is_success)


def stream_chat(
    url: str, model: str, turns: Sequence[Any], count: int, system: str = "", **sampling: object
) -> Timed:
    """One streamed request, timed at the client. A turn is a text, or a list of parts."""
    roles = ("user", "assistant")
    messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(turns)]
    body = {
        "model": model,
        "messages": [{"role": "system", "content": system}] * bool(system) + messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": count,
        "ignore_eos": True,  # which Ollama does not know, so its replies may end early
        **sampling,
    }
    text, arrivals = "", []
    usage: dict[str, Any] = {}
    with client(url) as http:
        started = time.perf_counter()
        with http.stream("POST", "/v1/chat/completions", json=body, timeout=900) as response:
            for line in response.raise_for_status().iter_lines():
                chunk = (
                    json.loads(line.removeprefix("data: ")) if line.startswith("data: {") else {}
                )
                usage = chunk.get("usage") or usage
                for choice in chunk.get("choices", ()):
                    if piece := choice["delta"].get("content"):
                        text += piece
                        arrivals.append(time.perf_counter())
    arrivals = arrivals or [time.perf_counter()]
    speed = (usage["completion_tokens"] - 1) / max(arrivals[-1] - arrivals[0], 1e-9)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    counts = (usage["prompt_tokens"], usage["completion_tokens"], cached)
    return Timed(text, arrivals[0] - started, speed, *counts)


def _asker(url: str) -> Ask:
    return lambda turns, count: stream_chat(url, MODEL, turns, count, temperature=0.8, seed=1)
