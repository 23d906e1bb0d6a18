"""Turns the routes' requests into work for the engine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import product
from typing import TypeVar

from termchat.core import protocol as p
from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError, UnavailableError
from termchat.core.text import valid_unicode
from termchat.models.gguf.checks import CHAT, USABLE, Kinds
from termchat.runtime.model_handle import ModelHandle
from termchat.runtime.model_resolver import ResolvedModel
from termchat.runtime.request_queue import RequestQueue
from termchat.runtime.runtime import Runtime
from termchat.runtime.settings import Overlay, SettingsResolver
from termchat.runtime.turn import Turn
from termchat.server.errors import without_paths
from termchat.server.fields import Body
from termchat.server.replies import ReplyStream
from termchat.server.request_log import note
from termchat.server.requests import GenerationRequest, ModelRequest
from termchat.server.residency import Residency
from termchat.server.served_models import ServedModels

_Result = TypeVar("_Result", p.Embedded, p.Tokenized)
_COMMANDS_AT_ONCE = 32


class CompletionService:
    """What the routes of both protocols share: the models on offer, and the queue for them."""

    def __init__(self, runtime: Runtime, queue: RequestQueue, capacity: int) -> None:
        """`capacity` is how many requests may wait."""
        self.runtime, self._queue = runtime, queue
        self.models = ServedModels(runtime.workspace, runtime.resolver)
        self.residency = Residency(runtime)
        # One at a time: it keeps the order of arrival, and one image may decode to 600 MB.
        self._reading = asyncio.Lock()
        self._commands = asyncio.Semaphore(_COMMANDS_AT_ONCE + capacity)

    async def choose(self, asked: str, kinds: Kinds) -> tuple[str, ResolvedModel]:
        async with self._reading:
            name, resolved = await asyncio.to_thread(self.models.choose, asked, kinds)
        note(name)
        return name, resolved

    @asynccontextmanager
    async def model(
        self, request: ModelRequest, kinds: Kinds
    ) -> AsyncIterator[tuple[str, ModelHandle]]:
        """A model with its listed name. Once loaded, it stays for the whole block."""
        name, resolved = await self.choose(request.name, kinds)
        async with self.residency.using(name, resolved, request) as model:
            yield name, model

    @asynccontextmanager
    async def replies(
        self, body: Body, read: Callable[[Body], GenerationRequest]
    ) -> AsyncIterator[list[ReplyStream]]:
        """One for each choice of an accepted request. Leaving the block early cancels them."""
        async with self._reading:
            request = await asyncio.to_thread(read, body)
        async with self.model(request.model, CHAT if request.prompt else USABLE) as (name, model):
            changed = asyncio.Event()
            if request.prompt is None:
                if request.model.keep_alive_s != 0:
                    await self.load(model)
                yield [ReplyStream(request, name, None, changed)]
                return
            turns = self._turns(request, model)
            replies = [ReplyStream(request, name, turn, changed, n) for n, turn in enumerate(turns)]
            self._queue.add(*turns)
            try:
                await replies[0].accepted()
                yield replies
            finally:
                for turn in reversed(turns):  # or each stop would start the next
                    turn.stop()
                _note_tokens(turns)

    async def tokenize(
        self, asked: str | None, content: str | tuple[int, ...], **options: bool
    ) -> p.Tokenized:
        async with self.model(ModelRequest(valid_unicode(asked or "")), USABLE) as (_, model):
            await self.load(model)
            return await self.perform(
                model, lambda id_: p.Tokenize(id_, model.spec, content, **options), p.Tokenized
            )

    async def load(self, model: ModelHandle) -> None:
        outcome: asyncio.Queue[TermchatError | None] = asyncio.Queue()
        model.load(outcome.put_nowait)
        if error := await outcome.get():
            raise without_paths(error, model.spec)

    async def perform(
        self, model: ModelHandle, make: Callable[[int], p.Command], result: type[_Result]
    ) -> _Result:
        """Await a command that writes no reply, for a model that is loaded."""
        if self._commands.locked():
            raise UnavailableError("engine", "The queue is full. Try again shortly.")
        events: asyncio.Queue[p.Event] = asyncio.Queue()
        async with self._commands:
            request = model.client.request(make, events.put_nowait)
            try:
                while not isinstance(event := await events.get(), result):
                    if isinstance(event, p.RequestFailed):
                        raise without_paths(event.error, model.spec)
                return event
            finally:
                model.client.abandon(request)

    def _turns(self, request: GenerationRequest, model: ModelHandle) -> list[Turn]:
        overlay, config = Overlay(sampling=dict(request.sampling)), self.runtime.workspace.config
        sampling = SettingsResolver(config, Conversation(), overlay, model.resolved).sampling
        sampling = replace(sampling, logit_bias=request.logit_bias)
        # The app shows what a model does not see. A client cannot be shown, so it is refused.
        prompts = [replace(each, whole=True) for each in request.prompts]
        return [
            Turn(model, prompt, sampling.variant(n), replay=request.cached, reuse=request.cached)
            for prompt, n in product(prompts, range(request.choices))
        ]


def _note_tokens(turns: list[Turn]) -> None:
    if usages := [turn.result.usage for turn in turns if turn.result]:
        read = sum(usage.prompt_tokens for usage in usages)
        note(f"{read} tokens in, {sum(usage.completion_tokens for usage in usages)} out")
