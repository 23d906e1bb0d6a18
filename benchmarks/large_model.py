"""Measures a model of the size that people use, SmolLM2-1.7B at Q4_0, beside Ollama."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import conversation
from benchmarks.material import STORY, document
from benchmarks.measure import Result, alternate, column, isolated, sized
from benchmarks.servers import SERVERS, Start
from tests.support.real_models import FULL_SIZE, real_model

_SUBJECT, _TOKENS = "1.7B Q4_0", 128
_LONG = f"{document(sized(80, 2))}\n\nWho painted the lamp?"


def large_model() -> Iterator[Result]:
    path, ollama = real_model(FULL_SIZE, "Q4_0").path, SERVERS["Ollama"]
    ours, theirs = alternate(
        3,
        isolated(_speeds, conversation.termchat, path),
        ollama and (lambda: _speeds(ollama, path)),
    )
    for index, work in enumerate((f"Decode {_TOKENS} tokens", "Prefill 1,000 tokens")):
        yield Result(work, _SUBJECT, column(ours, index), "Ollama", column(theirs, index), "tok/s")
    yield from conversation.ten_turns(path, _SUBJECT, {"Ollama": ollama}, rounds=1)


def _speeds(start: Start, path: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as home, start(Path(home), path) as ask:
        written, read = ask([STORY], _TOKENS), ask([_LONG], 1)
    return written.tokens_per_s, (read.prompt_tokens - read.cached_tokens) / read.first_token_s
