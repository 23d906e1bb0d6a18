"""Measures the inference thread, with replay off, and speculation off unless it is the work."""

import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks import native
from benchmarks.app import run
from benchmarks.material import CODE, CONTEXT, MISSPELT, STORY, document
from benchmarks.measure import Result, alternate, column, isolated, require, sized
from benchmarks.servers import SERVERS, Start, on_each
from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message
from tests.support.driver import Driver, chat
from tests.support.real_models import FULL_SIZE, LARGER_TEXT, TEXT, VISION, real_model
from tests.support.samples import disc, encoded

_ROUNDS = 3
_LONG = f"{document(sized(330, 30))}\n\nWho painted the lamp?"  # about 4,000 tokens
_REWRITE = f"Repeat this text with the spelling corrected:\n\n{MISSPELT}"
_QUESTIONS = ("What colour is the circle?", "What shape is it?")


def prefill() -> Iterator[Result]:
    path = real_model(TEXT).path

    def served(start: Start, home: Path) -> float:
        with start(home, path) as ask:
            timed = ask([_LONG], 1)
        return timed.prompt_tokens / timed.first_token_s

    count = native.token_count(path, _LONG) + 30  # and the template's
    ours, bare, *servers = alternate(
        _ROUNDS,
        isolated(_prefill, path),
        isolated(native.bare_prefill, path, count),
        *on_each(served),
    )
    work = (f"Prefill {count:,} tokens", "135M", ours)
    yield Result(*work, "bare loop", bare, "tok/s", ">= 0.95")
    for name, theirs in zip(SERVERS, servers, strict=True):
        yield Result(*work, name, theirs, "tok/s")


def resume() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)

        def ask(*arguments: str) -> Any:
            return run(home, "--max-tokens", "4", *arguments)

        def follow_up(*flags: str) -> float:
            shutil.copy(original, session)
            answer = ask("-c", f"And on day {random.randrange(99)}?", *flags)
            return float(answer["timings"]["first_token_s"])

        session = ask(_LONG, "-m", str(real_model(TEXT).path), "--save")["session"]
        original = shutil.copy(session, home / "original")
        ours, cold = alternate(_ROUNDS, follow_up, lambda: follow_up("--no-cache"))
    work = "First token on resuming 4,000 tokens"
    yield Result(work, "135M", ours, "--no-cache", cold, "s", ">= 30", inverse=True)


def image() -> Iterator[Result]:
    """At full detail, so that both sides have the same tiles in their context."""
    entry, png = real_model(VISION), encoded(disc("red", sized((800, 600), (64, 64))))
    files = (entry.path, entry.mmproj, png)
    ours, handler = alternate(
        2, isolated(_follow_up, *files), isolated(native.handler_follow_up, *files, _QUESTIONS)
    )
    work = "First token of a follow-up about an image"
    yield Result(work, "SmolVLM", ours, "MTMDChatHandler", handler, "s", ">= 100", inverse=True)


def speculation() -> Iterator[Result]:
    path = real_model(LARGER_TEXT).path
    tasks = {
        "rewriting code": (
            f"```python\n{CODE}```\n\nRewrite this function with a discount of 0.8 instead of 0.9.",
            150,
            1.4,
        ),
        "rewriting text": (_REWRITE, 90, 1.4),
        "free prose": (STORY, 250, 0.97),
    }
    for name, (prompt, count, target) in tasks.items():
        contenders = (
            isolated(_speed, path, prompt, speculate=on, max_tokens=count, temperature=0)
            for on in (True, False)
        )
        ours, plain = alternate(7, *contenders)
        work = f"Speculation, {name}"
        yield Result(work, "360M", ours, "--no-speculate", plain, "tok/s", f">= {target}")


def speculation_large() -> Iterator[Result]:
    """The gain depends on what a batch costs on the processor, so it is held to its limit there."""
    path = real_model(FULL_SIZE, "Q4_0").path
    tasks = (("rewriting", _REWRITE, 0), ("rewriting", _REWRITE, 0.7), ("free prose", STORY, 0.7))
    for name, prompt, temperature in tasks:
        sampling = {"max_tokens": 90, "temperature": temperature, "seed": 1}
        contenders = (
            isolated(_speed, path, prompt, speculate=on, **sampling) for on in (True, False)
        )
        limit = None
        if prompt == _REWRITE:
            texts = isolated(_texts, path, prompt, **sampling)()
            limit = isolated(native.bare_foresight, path, *texts)
        ours, plain, best = alternate(3, *contenders, limit)
        work = f"Speculation, {name}, temperature {temperature}", "1.7B Q4_0", ours
        yield Result(*work, "--no-speculate", plain, "tok/s", ">= 1.2" if limit else ">= 0.97")
        if limit:
            yield Result(*work, "bare loop, with no wrong draft", best, "tok/s", ">= 0.6")


def stop() -> Iterator[Result]:
    (rounds,) = alternate(_ROUNDS, isolated(_stop, real_model(TEXT).path))
    work = "Stop 3,500 tokens into a prefill, at the worst moment"
    yield Result(
        work, "135M", column(rounds, 0), "30 decoded tokens", column(rounds, 1), "s", "<= 1"
    )


def switches() -> Iterator[Result]:
    models = [(entry.path, entry.mmproj) for entry in map(real_model, (TEXT, VISION))]
    last, first = isolated(_switch, models)()
    yield Result(
        "Memory after 20 switches", "135M", [last], "after the first", [first], "MB", "<= 1.1"
    )


def _answer(path: Path, prompt: str, speculate: bool = False, **sampling: Any) -> p.ReplyFinished:
    with Driver() as driver:
        driver.load(path, ctx=CONTEXT, speculate=speculate)
        end: p.ReplyFinished = driver.generate(prompt, **sampling).end
    return end


def _texts(path: Path, prompt: str, **sampling: Any) -> tuple[str, str]:
    """The prompt as the model reads it, and the reply."""
    with Driver() as driver:
        driver.load(path, ctx=CONTEXT, speculate=False)
        return driver.render(chat(prompt)), driver.generate(prompt, **sampling).text


def _speed(path: Path, prompt: str, **options: Any) -> float:
    return _answer(path, prompt, **options).timings.tokens_per_s


def _prefill(path: Path) -> float:
    end = _answer(path, _LONG, max_tokens=1, ignore_eos=True)
    return end.usage.prompt_tokens / end.timings.first_token_s


def _follow_up(path: Path, mmproj: Path, png: bytes) -> float:
    with Driver() as driver:
        driver.load(path, mmproj, ctx=CONTEXT, speculate=False, image_detail="full")
        question = Message.of("user", _QUESTIONS[0], (ImagePart("circle.png", png),))
        first = driver.generate(chat(question), max_tokens=8, temperature=0)
        second = driver.generate(
            chat(question, first.text, _QUESTIONS[1]), max_tokens=1, temperature=0
        )
        return float(second.end.timings.first_token_s)


def _stop(path: Path) -> tuple[float, float]:
    """The request comes just after a batch has begun. The 30 tokens are decoded at that depth."""
    asked: list[float] = []

    def cancel(event: p.Event) -> None:
        if isinstance(event, p.PromptProgressed) and event.fraction > 0.875 and not asked:
            asked.append(time.perf_counter())
            driver.engine.submit(p.Cancel(event.id))

    with Driver() as driver:
        driver.load(path, ctx=CONTEXT, speculate=False)
        reason = driver.generate(_LONG, watch=cancel).end.reason
        took = time.perf_counter() - asked[0]
        after = driver.generate(_LONG[: len(_LONG) * 7 // 8], max_tokens=31, ignore_eos=True)
    require(reason == "cancelled", "The prefill ended before it was stopped.")
    return took, 30 / after.end.timings.tokens_per_s


def _switch(models: list[tuple[Path, Path | None]]) -> tuple[float, float]:
    """Compares the same model, once after the first switch and once twenty switches later."""
    sizes = []
    with Driver() as driver:
        for number in range(sized(22, 4)):
            driver.load(*models[(number + 1) % 2], ctx=CONTEXT)
            driver.generate(STORY, max_tokens=8)
            sizes.append(psutil.Process().memory_info().rss / 1e6)
            driver.unload()  # or both would stay loaded
    return sizes[-1], sizes[1]
