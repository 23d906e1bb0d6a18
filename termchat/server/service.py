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
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.models.resolver import ResolvedModel
from termchat.runtime.runtime import Runtime
from termchat.runtime.settings import Overlay, SettingsResolver
from termchat.runtime.turn.queue import RequestQueue
from termchat.runtime.turn.turn import Turn
from termchat.server.errors import without_paths
from termchat.server.fields import Body
from termchat.server.replies import ReplyStream
from termchat.server.request_log import log_fact
from termchat.server.requests import GenerationRequest, ModelRequest
from termchat.server.residency import Residency
from termchat.server.served_models import ServedModels

_Result = TypeVar("_Result", p.Embedded, p.Tokenized)
_COMMANDS_AT_ONCE = 32


class CompletionService:
    """Gives the routes of both protocols the models on offer, and queues their requests."""

    def __init__(self, runtime: Runtime, queue: RequestQueue, capacity: int) -> None:
        """`capacity` is how many requests may wait."""
        self.runtime, self._queue = runtime, queue
        self.models = ServedModels(runtime.workspace, runtime.resolver)
        self.residency = Residency(runtime)
        # One at a time: it keeps the order of arrival, and one image may decode to 600 MB.
        self._parsing = asyncio.Lock()
        self._commands = asyncio.Semaphore(_COMMANDS_AT_ONCE + capacity)

    async def choose(self, asked: str, kinds: Kinds) -> tuple[str, ResolvedModel]:
        async with self._parsing:
            name, resolved = await asyncio.to_thread(self.models.choose, asked, kinds)
        log_fact(name)
        return name, resolved

    @asynccontextmanager
    async def model(
        self, request: ModelRequest, kinds: Kinds
    ) -> AsyncIterator[tuple[str, ModelHandle]]:
        """Yield a model with its listed name. Once loaded, it stays for the whole block."""
        name, resolved = await self.choose(request.name, kinds)
        async with self.residency.using(name, resolved, request) as model:
            try:
                yield name, model
            except TermchatError as error:
                raise without_paths(error, model.spec) from None

    @asynccontextmanager
    async def replies(
        self, body: Body, parse: Callable[[Body], GenerationRequest]
    ) -> AsyncIterator[list[ReplyStream]]:
        """Yield a reply for each choice of an accepted request. Leaving the block stops them."""
        async with self._parsing:
            request = await asyncio.to_thread(parse, body)
        async with self.model(request.model, CHAT if request.prompt else USABLE) as (name, model):
            changed = asyncio.Event()
            if request.prompt is None:
                if request.model.keep_alive_s != 0:
                    await model.load()
                yield [ReplyStream(request, name, None, changed)]
                return
            turns = self._turns(request, model)
            replies = [ReplyStream(request, name, turn, changed, n) for n, turn in enumerate(turns)]
            self._queue.add(*turns)
            try:
                await replies[0].accepted()
                yield replies
            finally:
                for turn in turns:
                    turn.stop()
                _log_tokens(turns)

    async def tokenize(
        self, asked: str | None, content: str | tuple[int, ...], **options: bool
    ) -> p.Tokenized:
        async with self.model(ModelRequest(valid_unicode(asked or "")), USABLE) as (_, model):
            await model.load()
            return await self.run_command(
                model, lambda id_: p.Tokenize(id_, model.spec, content, **options), p.Tokenized
            )

    async def run_command(
        self, model: ModelHandle, make: Callable[[int], p.Command], result: type[_Result]
    ) -> _Result:
        """Await a command that writes no reply, for a model that is loaded."""
        if self._commands.locked():
            raise UnavailableError("engine", "The queue is full. Try again shortly.")
        async with self._commands:
            return await model.client.request(make).result(result)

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


def _log_tokens(turns: list[Turn]) -> None:
    if usages := [turn.result.usage for turn in turns if turn.result]:
        prompt = sum(usage.prompt_tokens for usage in usages)
        log_fact(f"{prompt} tokens in, {sum(usage.completion_tokens for usage in usages)} out")
