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
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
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
from termchat.server.transport import Responder
from termchat.server.truncation import truncated
from termchat.system.cache import digest

_Result = TypeVar("_Result", p.Embedded, p.Tokenized, p.PromptsMeasured)
_COMMANDS_AT_ONCE = 32
KEEP_ALIVE_S = 5.0
STALLED_AFTER_S = 120.0
"""This is well above the longest step: a tile of an image, or a large model's batch on a CPU."""


class CompletionService:
    """Gives the routes of every protocol the models on offer, and queues their requests."""

    def __init__(self, runtime: Runtime, queue: RequestQueue, capacity: int) -> None:
        """`capacity` is how many requests may wait."""
        self.runtime, self._queue = runtime, queue
        self.models = ServedModels(runtime.workspace, runtime.resolver)
        self.residency = Residency(runtime)
        # One at a time: it keeps the order of arrival, and one image may decode to 600 MB.
        self._parsing = asyncio.Lock()
        self._commands = asyncio.Semaphore(_COMMANDS_AT_ONCE + capacity)

    @property
    def stalled_s(self) -> float:
        """For how long the engine has been stuck, or 0 if it is not."""
        silent_s = self.runtime.client.silent_s
        return silent_s if silent_s > STALLED_AFTER_S else 0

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
        self, body: Body, parse: Callable[[Body], GenerationRequest], responder: Responder
    ) -> AsyncIterator[list[ReplyStream]]:
        """Yield a reply for each choice of an accepted request. Leaving the block stops them."""
        request = await self._parse(body, parse)
        async with self.model(request.model, CHAT if request.prompt else USABLE) as (name, model):
            changed = asyncio.Event()
            if request.prompt is None:
                if request.model.keep_alive_s != 0:
                    await model.load()
                yield [ReplyStream(request, name, None, changed)]
                return
            turns = await self._turns(request, model)
            replies = [ReplyStream(request, name, turn, changed, n) for n, turn in enumerate(turns)]
            self._queue.add(*turns)
            pinging = asyncio.create_task(self._keep_alive(responder))
            try:
                await replies[0].accepted()
                yield replies
            finally:
                pinging.cancel()
                for turn in turns:
                    turn.stop()
                _log_tokens(turns)

    async def count(self, body: Body, parse: Callable[[Body], GenerationRequest]) -> int:
        """Count the tokens of a request's prompt, whether or not it fits."""
        request = await self._parse(body, parse)
        async with self.model(request.model, CHAT) as (_, model):
            await model.load()
            prompts = tuple(replace(each, whole=True) for each in request.prompts)
            sampling = replace(self._sampling(request, model), max_tokens=0)
            measured = await self.run_command(
                model, lambda id_: p.Measure(id_, model.spec, prompts, sampling), p.PromptsMeasured
            )
            if not measured.sizes:
                raise model.unloaded_error()
            return measured.sizes[0].tokens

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

    async def _parse(
        self, body: Body, parse: Callable[[Body], GenerationRequest]
    ) -> GenerationRequest:
        async with self._parsing:
            return await asyncio.to_thread(parse, body)

    async def _keep_alive(self, responder: Responder) -> None:
        """Keep a client from giving up on a quiet stream, for as long as the engine works."""
        while True:
            await asyncio.sleep(KEEP_ALIVE_S)
            if not self.stalled_s:
                await responder.keep_alive()

    def _sampling(self, request: GenerationRequest, model: ModelHandle) -> Sampling:
        overlay, config = Overlay(sampling=dict(request.sampling)), self.runtime.workspace.config
        sampling = SettingsResolver(config, Conversation(), overlay, model.resolved).sampling
        return replace(sampling, logit_bias=request.logit_bias)

    async def _turns(self, request: GenerationRequest, model: ModelHandle) -> list[Turn]:
        sampling = self._sampling(request, model)
        # The app shows what a model does not see. A client cannot be shown, so it has to ask.
        kept = request.cached and self.runtime.workspace.cache.keep_unsaved
        prompts = [
            replace(each, whole=True, owner=_owner(each) if kept else "")
            for each in request.prompts
        ]
        if request.truncate:
            prompts = [await truncated(each, model, sampling) for each in prompts]
        return [
            Turn(model, prompt, sampling.variant(n), replay=request.cached, reuse=request.cached)
            for prompt, n in product(prompts, range(request.choices))
        ]


def _owner(prompt: Prompt) -> str:
    """Name an agent's conversation by its opening, so that its snapshot outlasts a restart.

    Other requests get no name: most are never continued, and would only fill the cache.
    """
    first = next((n for n, each in enumerate(prompt.messages) if each.role == "assistant"), None)
    if first is None or not prompt.tools:
        return ""
    return digest([(each.text, each.tool_calls) for each in prompt.messages[: first + 1]])


def _log_tokens(turns: list[Turn]) -> None:
    if usages := [turn.result.usage for turn in turns if turn.result]:
        prompt = sum(usage.prompt_tokens for usage in usages)
        log_fact(f"{prompt} tokens in, {sum(usage.completion_tokens for usage in usages)} out")
