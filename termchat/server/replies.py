"""Lets a route await the reply that the lender delivers as events."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from termchat.chat.lending import Lender, Order
from termchat.chat.shelf import Choice
from termchat.core.protocol import (
    Event,
    PromptAccepted,
    ReplyFinished,
    RequestFailed,
    TokenGenerated,
)
from termchat.server.fields import Body
from termchat.server.requests import GenerationRequest
from termchat.server.served_models import ServedModels

_IMPOSSIBLE = -9999.0  # JSON has no infinity; this is OpenAI's stand-in


class ReplyStream:
    """Holds events until the client takes them, so that a slow reader delays nobody else."""

    def __init__(self, ask: GenerationRequest, model: str) -> None:
        self.ask, self.model = ask, model
        self._tokens: list[TokenGenerated] = []
        self._accepted = False
        self._end: ReplyFinished | RequestFailed | None = None
        self._changed = asyncio.Event()

    def receive(self, event: Event) -> None:
        match event:
            case TokenGenerated():
                self._tokens.append(event)
            case PromptAccepted():
                self._accepted = True
            case ReplyFinished() | RequestFailed():
                self._end = event
            case _:
                return
        self._changed.set()

    async def accepted(self) -> None:
        """Raises if the prompt is refused, while the status can still say so."""
        await self._until(lambda: self._accepted)
        if not self._accepted:
            await self.finished()

    async def batches(self) -> AsyncIterator[list[TokenGenerated]]:
        """The tokens, as many at a time as have arrived."""
        while True:
            await self._until(lambda: bool(self._tokens))
            if not self._tokens:
                return
            batch, self._tokens = self._tokens, []
            yield batch

    async def whole(self) -> list[TokenGenerated]:
        await self.finished()
        return self._tokens

    async def finished(self) -> ReplyFinished:
        await self._until(lambda: False)
        if isinstance(self._end, RequestFailed):
            raise self._end.error
        assert self._end is not None
        return self._end

    def logprobs(self, tokens: Iterable[TokenGenerated]) -> list[dict[str, Any]] | None:
        """In the form that the two protocols share."""
        count = self.ask.alternatives
        if count is None:
            return None
        return [
            _logprob(chance.token, chance.p)
            | {"top_logprobs": [_logprob(*other) for other in chance.top[:count]]}
            for token in tokens
            if (chance := token.probability)
        ]

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not (self._end or ready()):
            self._changed.clear()
            await self._changed.wait()


class CompletionService:
    """Where the routes hand in their requests."""

    def __init__(self, offers: ServedModels, lender: Lender) -> None:
        self.offers, self.lender = offers, lender
        # One at a time: it keeps the order of arrival, and one image may decode to 600 MB.
        self._reading = asyncio.Lock()

    @asynccontextmanager
    async def reply(
        self, body: Body, read: Callable[[Body], GenerationRequest]
    ) -> AsyncIterator[ReplyStream]:
        """An accepted request, which is cancelled if the block is left before it ends."""

        def understand() -> tuple[GenerationRequest, str, Choice]:
            ask = read(body)
            return ask, *self.offers.choose(ask.model)

        async with self._reading:
            ask, name, choice = await asyncio.to_thread(understand)
        reply = ReplyStream(ask, name)
        loan = self.lender.lend(Order(choice, ask.prompt, ask.sampling, ask.cached), reply.receive)
        try:
            await reply.accepted()
            yield reply
        finally:
            self.lender.cancel(loan)


def finish_reason(result: ReplyFinished) -> str:
    """The protocols have one word for the token limit and a full context."""
    return "stop" if result.reason == "stop" else "length"


def _logprob(token: str, p: float) -> dict[str, Any]:
    logprob = math.log(p) if p > 0 else _IMPOSSIBLE
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}
