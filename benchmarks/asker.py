"""Asks about a folder for `search.py`, under either release. It takes and gives JSON.

It uses the documented Python API, except where it spares the chat model its work.
"""

import gc
import json
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

import termchat
from termchat.core import protocol as p
from termchat.core.message import Usage
from termchat.engine import worker

Json = dict[str, Any]
_CONTEXT = 8192


def sources(model: termchat.Model, folder: str, questions: list[Json]) -> list[Json]:
    """Ask each question in a new chat, and see what is sent.

    A follow-up's chat gets the folder one question earlier, which spares the searches before that.
    """
    results = []
    with _scripted() as replies:
        for question in questions:
            chat, earlier = model.chat(), question["earlier"]
            replies += earlier[1::2]
            texts = [*earlier[::2], question["question"]]
            for text in texts[:-2]:
                chat.send(text).answer()
            for text, files in zip(texts[-2:], ([folder], []), strict=False):
                answer = chat.send(text, attach=files, read="passages").answer()
            names = [Path(source.name).as_posix() for source in answer.sources]
            results.append({"names": names, "tokens": answer.usage.prompt_tokens})
    return results


def first_token(model: termchat.Model, folder: str, questions: list[Json]) -> float:
    """The mean seconds in a new chat, with attaching. The first question is only to warm up."""
    waits = []
    for question in questions:
        started, chat = time.perf_counter(), model.chat(max_tokens=1)
        chat.send(question["question"], attach=folder, read="passages").answer()
        waits.append(time.perf_counter() - started)
    return sum(waits[1:]) / len(waits[1:])


def ask_edit_ask(model: termchat.Model, folder: str, small: str, **edit: Any) -> Json:
    """A chat about `small` stays open, so what any search needs is not laid to the folder."""
    with _scripted():
        (other := model.chat()).send("Where is it?", attach=small, read="passages").answer()
        time.sleep(edit["settle_s"])
        before = _memory()
        with _watching_memory() as seen:
            started, chat = time.perf_counter(), model.chat(session=edit["session"])
            chat.send("Where is a snapshot saved?", attach=folder, read="passages").answer()
            result = {"first_s": time.perf_counter() - started, "before": before}
            result |= {"peak": max([*seen, _memory()]) - before, "held": _memory() - before}
        result |= _edit_and_ask(chat, folder, **edit)
        del chat
        gc.collect()
        time.sleep(edit["settle_s"])
        result["closed"] = _memory() - before
        del other
    return result


def resume_edit_ask(model: termchat.Model, folder: str, **edit: Any) -> Json:
    with _scripted():
        return _edit_and_ask(model.chat(session=edit["session"]), folder, **edit)


def _edit_and_ask(
    chat: termchat.Chat, folder: str, file: str, line: str, attach_again: bool, **_: object
) -> Json:
    """Add a line to a file, and ask for it."""
    home = Path.home()
    with Path(file).open("a", encoding="utf-8") as opened:
        print(line, file=opened)
    size, started = _size(home), time.perf_counter()
    answer = chat.send(line, attach=[folder] * attach_again, read="passages").answer()
    seconds, found = time.perf_counter() - started, any(line in s.text for s in answer.sources)
    return {"again_s": seconds, "disk": _size(home) - size, "found": found}


@contextmanager
def _scripted() -> Iterator[deque[str]]:
    """Have the engine count each prompt without reading it, and reply with the next text given."""
    replies: deque[str] = deque()
    real = worker.Worker._chat

    def chat(self: worker.Worker, job: Any, scheduler: Any) -> None:
        if not isinstance(command := job.command, p.Generate):
            real(self, job, scheduler)
            return
        size = scheduler.model.prompts.size(command.prompt, command.sampling, job.check)
        job.post(p.PromptAccepted(job.id, size.tokens, size.dropped_messages))
        job.post(p.TokenGenerated(job.id, replies.popleft() if replies else "Yes."))
        job.finish(p.ReplyFinished(job.id, "stop", Usage(size.tokens, 0, 1)))

    with mock.patch.object(worker.Worker, "_chat", chat):
        yield replies


@contextmanager
def _watching_memory() -> Iterator[list[float]]:
    seen: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            seen.append(_memory())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield seen
    finally:
        done.set()


def _memory() -> float:
    return float(psutil.Process().memory_info().rss) / 1e6


def _size(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


if __name__ == "__main__":
    with termchat.load(sys.argv[2], ctx=_CONTEXT) as loaded:
        print(json.dumps(globals()[sys.argv[1]](loaded, **json.load(sys.stdin))))
