"""Measures how much sooner a question is answered from passages."""

import os
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Literal

import termchat
from benchmarks.material import CONTEXT, document
from benchmarks.measure import Result, alternate, column, isolated, own_home, sized
from tests.support.real_models import TEXT, real_model

_ROUNDS = 3
_QUESTIONS = ("Who painted the lamp on day 212?", "What happened to the fog bell on day 37?")


def passages() -> Iterator[Result]:
    path = real_model(TEXT).path
    ours, whole = alternate(_ROUNDS, *(isolated(_ask, path, way) for way in ("passages", "whole")))
    work = f"First token on a document of {whole[0][1]:,} tokens, by passages"
    times = (column(ours, 0), "--read whole", column(whole, 0))
    yield Result(work, "135M", *times, "s", ">= 5", inverse=True)
    work = "Tokens computed for a second question"
    yield Result(work, "135M", column(ours, 2), "its own", column(ours, 3), "tokens", "<= 1")


def _ask(model: Path, read: Literal["passages", "whole"]) -> tuple[float, int, int, int]:
    """Seconds to the first token, with indexing; the prompt; a follow-up's computed and own."""
    with own_home(), termchat.load(model, ctx=CONTEXT, speculate=False) as loaded:
        file = Path(os.environ["TERMCHAT_HOME"], "log.txt")
        file.write_text(document(sized(570, 40)))
        chat, started = loaded.chat(temperature=0, max_tokens=8), perf_counter()
        pieces = iter(reply := chat.send(_QUESTIONS[0], attach=file, read=read))
        next(pieces)
        waited, _ = perf_counter() - started, list(pieces)
        first = reply.answer().usage
        second = chat.send(_QUESTIONS[1]).answer().usage
    own = second.prompt_tokens - first.prompt_tokens - first.completion_tokens
    # The last token of a reply is sampled but never computed, so it falls to the next turn.
    return waited, first.prompt_tokens, second.prompt_tokens - second.cached_tokens, own + 1
