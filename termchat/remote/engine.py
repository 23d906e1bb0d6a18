"""An engine whose model is on another machine."""

import asyncio
import string
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.jobs import Job, JobQueue
from termchat.core.loading import ModelSpec, RemoteModel
from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import (
    Command,
    Embed,
    Event,
    Generate,
    Listener,
    Load,
    Measure,
    ModelLoaded,
    ModelUnloaded,
    NoticeRaised,
    PromptSize,
    PromptsMeasured,
    Render,
    Score,
    Unload,
)
from termchat.media.layout import lay_out
from termchat.remote.client import StillLoadingError
from termchat.remote.discovery import Endpoint, discover
from termchat.remote.generation import RemoteGeneration

_T = TypeVar("_T")
_CLOSE_WITHIN_S = 1.9
_CANCEL_WITHIN_S = 0.03
_USUAL_PARALLEL = 16
_ASK_AGAIN_S = 0.25
_PER_MESSAGE, _PER_IMAGE = 16, 1000
_PER_LETTER, _PER_SYMBOL, _PER_NON_ASCII_BYTE = 0.22, 0.8, 0.35
_LETTERS = (string.ascii_letters + " ").encode()
_NON_ASCII = bytes(range(128, 256))


class RemoteEngine:
    """An `Engine` over HTTP. Its requests go out side by side, on an event loop of its own."""

    def __init__(self, listener: Listener) -> None:
        self._jobs = JobQueue(listener)
        self._endpoints: dict[ModelSpec, Endpoint] = {}
        self._thread = threading.Thread(target=self._run, name="remote", daemon=True)
        self._thread.start()

    def submit(self, command: Command) -> None:
        self._jobs.submit(command)

    def close(self) -> None:
        self._jobs.close()
        self._thread.join(_CLOSE_WITHIN_S)

    def _run(self) -> None:
        loop = asyncio.new_event_loop()
        serving = threading.Thread(target=loop.run_forever, name="remote requests", daemon=True)
        serving.start()
        running: set[Future[None]] = set()
        while job := self._jobs.take():
            running.add(future := asyncio.run_coroutine_threadsafe(self._guarded(job), loop))
            future.add_done_callback(running.discard)
        wait(running.copy())
        loop.call_soon_threadsafe(loop.stop)
        serving.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()

    async def _guarded(self, job: Job) -> None:
        with job.guard():
            job.finish(await self._perform(job))

    async def _perform(self, job: Job) -> Event | None:
        match command := job.command:
            case Load(model=RemoteModel() as spec):
                self._endpoints.pop(spec, None)
                self._endpoints[spec] = await _unless_cancelled(job, lambda: discover(spec))
                info = self._endpoints[spec].info
                return ModelLoaded(job.id, replace(info, parallel=spec.parallel or _USUAL_PARALLEL))
            case Load():
                raise TermchatError("model", "A model on this machine needs the local engine.")
            case Unload():
                self._endpoints.pop(command.model, None)
                return ModelUnloaded(job.id)
            case Generate():
                generation = RemoteGeneration(self._endpoint(command.model), job, command)
                with suppress(StoppedError):
                    await _unless_cancelled(job, generation.run)
                return generation.finished()
            case Measure(prompts=prompts):
                context = self._endpoint(command.model).info.context
                return PromptsMeasured(
                    job.id, tuple(_estimate_size(each, context) for each in prompts)
                )
            case Score():
                problem = "A remote gives probabilities only while it writes."
                raise TermchatError("remote", f"{problem} Set Top tokens (--n-probs), and retry.")
            case Embed():
                raise TermchatError("remote", "A remote is for chat only. Use a local model.")
            case Render():
                problem = "A remote applies its template itself, so the prompt cannot be shown."
                raise TermchatError("remote", f"{problem} Use a local model.")
        return None

    def _endpoint(self, spec: ModelSpec) -> Endpoint:
        if spec not in self._endpoints:
            raise TermchatError("model", "No model is loaded. Choose one first.")
        return self._endpoints[spec]


async def _unless_cancelled(job: Job, attempt: Callable[[], Awaitable[_T]]) -> _T:
    job.check()
    task = asyncio.create_task(_retry_while_loading(job, attempt))
    while not task.done():
        if job.cancelled:
            task.cancel()
        await asyncio.wait([task], timeout=_CANCEL_WITHIN_S)
    if task.cancelled():
        raise StoppedError
    return task.result()


async def _retry_while_loading(job: Job, attempt: Callable[[], Awaitable[_T]]) -> _T:
    told = False
    while True:
        try:
            return await attempt()
        except StillLoadingError as error:
            if not told:
                job.post(NoticeRaised(job.id, f"{error.message} Waiting for it."))
            told = True
        await asyncio.sleep(_ASK_AGAIN_S)


def _estimate_size(prompt: Prompt, context: int) -> PromptSize:
    """Guess the size of the newest messages that fit in `context`, or of all if that is 0.

    Servers share no way to count a prompt's tokens.
    """
    tokens, messages = _PER_MESSAGE + _text_tokens(prompt.system), prompt.messages
    tokens += sum(_text_tokens(f"{t.name} {t.description} {t.parameters}") for t in prompt.tools)
    for start in reversed(range(len(messages))):
        size = _message_tokens(messages[start])
        if 0 < context < tokens + size and not prompt.whole and start < len(messages) - 1:
            return PromptSize(tokens, start + 1)
        tokens += size
    return PromptSize(tokens, 0)


def _message_tokens(message: Message) -> int:
    parts = [*lay_out(message), *(call.name + call.arguments for call in message.tool_calls)]
    return _PER_MESSAGE + sum(_text_tokens(p) if isinstance(p, str) else _PER_IMAGE for p in parts)


def _text_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    others = data.translate(None, _LETTERS)
    symbols = len(others.translate(None, _NON_ASCII))
    letters, non_ascii = len(data) - len(others), len(others) - symbols
    return round(letters * _PER_LETTER + symbols * _PER_SYMBOL + non_ascii * _PER_NON_ASCII_BYTE)
