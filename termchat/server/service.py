"""Turns the routes' requests into turns."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_resolver import ResolvedModel
from termchat.runtime.request_queue import RequestQueue
from termchat.runtime.runtime import Runtime
from termchat.runtime.settings import Overlay, SettingsResolver
from termchat.runtime.turn import Turn
from termchat.server.errors import without_paths
from termchat.server.fields import Body
from termchat.server.replies import ReplyStream
from termchat.server.requests import GenerationRequest
from termchat.server.served_models import ServedModels


class CompletionService:
    """What the routes of both protocols share: the models on offer, and the queue for them."""

    def __init__(self, runtime: Runtime, queue: RequestQueue) -> None:
        self.runtime, self._queue = runtime, queue
        self.models = ServedModels(runtime.workspace, runtime.resolver)
        # One at a time: it keeps the order of arrival, and one image may decode to 600 MB.
        self._reading = asyncio.Lock()

    @asynccontextmanager
    async def replies(
        self, body: Body, read: Callable[[Body], GenerationRequest]
    ) -> AsyncIterator[list[ReplyStream]]:
        """One for each choice of an accepted request. Leaving the block early cancels them."""

        def understand() -> tuple[GenerationRequest, str, ResolvedModel]:
            request = read(body)
            return request, *self.models.choose(request.model)

        async with self._reading:
            request, name, resolved = await asyncio.to_thread(understand)
        model = self.runtime.model(resolved)
        changed = asyncio.Event()
        if request.prompt is None:
            await _loaded(model)
            yield [ReplyStream(request, name, None, changed)]
            return
        overlay, config = Overlay(sampling=dict(request.sampling)), self.runtime.workspace.config
        sampling = SettingsResolver(config, Conversation(), overlay, resolved).sampling
        # The app shows what a model does not see. A client cannot be shown, so it is refused.
        prompt = replace(request.prompt, whole=True)
        turns = [
            Turn(model, prompt, sampling.variant(n), replay=request.cached, reuse=request.cached)
            for n in range(request.choices)
        ]
        replies = [ReplyStream(request, name, turn, changed, n) for n, turn in enumerate(turns)]
        self._queue.add(*turns)
        try:
            await replies[0].accepted()
            yield replies
        finally:
            for turn in reversed(turns):  # or each stop would start the next
                turn.stop()


async def _loaded(model: ModelHandle) -> None:
    outcome: asyncio.Queue[TermchatError | None] = asyncio.Queue()
    model.load(outcome.put_nowait)
    if error := await outcome.get():
        raise without_paths(error, model.spec)
