"""An engine whose model is on another machine."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.jobs import Job, JobQueue
from termchat.core.loading import ModelSpec, RemoteModel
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
    PromptsMeasured,
    Render,
    Score,
    Unload,
)
from termchat.remote.client import BusyError, StillLoadingError
from termchat.remote.discovery import Endpoint, discover
from termchat.remote.embedding import embed
from termchat.remote.generation import RemoteGeneration
from termchat.remote.sizes import estimate_size

_T = TypeVar("_T")
_CLOSE_WITHIN_S = 1.9
_CANCEL_WITHIN_S = 0.03
_USUAL_PARALLEL = 16
_ASK_AGAIN_S = 0.25
_MOST_WAITS, _LONGEST_WAIT_S = 10, 120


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
        while job := self._jobs.get():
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
                return PromptsMeasured(job.id, tuple(estimate_size(p, context) for p in prompts))
            case Score():
                problem = "A remote gives probabilities only while it writes."
                raise TermchatError("remote", f"{problem} Set Top tokens (--n-probs), and retry.")
            case Embed(model=RemoteModel() as spec):
                return await _unless_cancelled(job, partial(embed, spec, command))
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
    task = asyncio.create_task(_retry_while_busy(job, attempt))
    while not task.done():
        if job.cancelled:
            task.cancel()
        await asyncio.wait([task], timeout=_CANCEL_WITHIN_S)
    if task.cancelled():
        raise StoppedError
    return task.result()


async def _retry_while_busy(job: Job, attempt: Callable[[], Awaitable[_T]]) -> _T:
    told, waits = False, 0
    while True:
        try:
            return await attempt()
        except StillLoadingError as error:
            if not told:
                job.post(NoticeRaised(job.id, f"{error.message} Waiting for it."))
            told = True
            await asyncio.sleep(_ASK_AGAIN_S)
        except BusyError as error:
            waits, delay = waits + 1, f"{error.wait_s:,} s"
            if waits > _MOST_WAITS or error.wait_s > _LONGEST_WAIT_S:
                raise TermchatError("remote", f"{error.message} Try again in {delay}.") from None
            job.post(NoticeRaised(job.id, f"{error.message} Asking again in {delay}."))
            await asyncio.sleep(error.wait_s)
