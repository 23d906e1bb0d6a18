"""Measures how well, and how much sooner, a question is answered from passages."""

import asyncio
import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Literal

import termchat
from benchmarks.material import CONTEXT, document
from benchmarks.measure import Result, alternate, column, isolated, own_home, sized
from termchat.core.message import DocumentPart, Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime import questions
from termchat.runtime.documents.planner import ReadingPlanner
from termchat.runtime.runtime import Runtime
from termchat.runtime.search.searcher import Searcher
from termchat.runtime.workspace import Flags, Workspace
from tests.support.real_models import TEXT, real_model

_XQUAD = "TERMCHAT_XQUAD"
"""One of XQuAD's files, or a folder of them."""
_XQUAD_CONTEXT = 4096
_ROUNDS = 3
_QUESTIONS = ("Who painted the lamp on day 212?", "What happened to the fog bell on day 37?")


def xquad() -> Iterator[Result]:
    """Each file is one document, and each question starts a new chat about it."""
    if not (given := os.environ.get(_XQUAD)):
        yield Result(f"XQuAD, which {_XQUAD} names", "135M", [], "asked", [], "", ">= 0.95")
        return
    for path in sorted(Path(given).glob("xquad*.json")) or [Path(given)]:
        found, count, tokens = isolated(_recall, path, real_model(TEXT).path)()
        work = f"{path.name}: answer in the passages (median prompt {tokens:,.0f} tokens)"
        yield Result(work, "135M", [found], "asked", [count], "questions", ">= 0.95")


def passages() -> Iterator[Result]:
    path = real_model(TEXT).path
    ours, whole = alternate(_ROUNDS, *(isolated(_ask, path, way) for way in ("passages", "whole")))
    work = f"First token on a document of {whole[0][1]:,} tokens, by passages"
    times = (column(ours, 0), "--read whole", column(whole, 0))
    yield Result(work, "135M", *times, "s", ">= 5", inverse=True)
    work = "Tokens computed for a second question"
    yield Result(work, "135M", column(ours, 2), "its own", column(ours, 3), "tokens", "<= 1")


def _recall(path: Path, model: Path) -> tuple[int, int, float]:
    with own_home():
        return asyncio.run(_count_found(path, model))


async def _count_found(path: Path, model: Path) -> tuple[int, int, float]:
    """An answer counts only in its own paragraph, not where the same words stand by chance."""
    articles = json.loads(path.read_bytes())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    text = "\n\n".join(paragraph["context"] for paragraph in paragraphs)
    file = DocumentPart("xquad.txt", text.encode(), read="passages")
    found, sizes, offset = 0, [], 0
    flags = Flags(str(model), loading={"ctx": _XQUAD_CONTEXT}, cache=False)
    runtime = Runtime(Workspace(flags))
    searcher = Searcher(runtime, lambda _: None)
    try:
        await (handle := questions.required_model(runtime)).load()
        for paragraph in paragraphs:
            for item in paragraph["qas"]:
                prompt = Prompt((Message.of("user", item["question"], [file]),))
                plan = await ReadingPlanner(
                    handle, prompt, Sampling(), searcher, lambda _: None
                ).plan()
                answer = item["answers"][0]
                start = offset + answer["answer_start"]
                spans = [(text.find(p.text), len(p.text)) for p in plan.readings[0].sources]
                found += any(at <= start <= at + n - len(answer["text"]) for at, n in spans)
                sizes.append(plan.tokens)
            offset += len(paragraph["context"]) + 2
    finally:
        await runtime.close()
    assert max(sizes) < _XQUAD_CONTEXT
    return found, len(sizes), statistics.median(sizes)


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
