"""Lets a route await a turn's reply."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.runtime.events import ReplyGrew, TurnEvent
from termchat.runtime.turn import Turn, TurnState
from termchat.server.errors import without_paths
from termchat.server.requests import GenerationRequest

_IMPOSSIBLE = -9999.0  # JSON has no infinity; this is OpenAI's stand-in


class ReplyStream:
    """Holds tokens until the client takes them, so that a slow reader delays nobody else."""

    def __init__(self, request: GenerationRequest, model: str, turn: Turn | None) -> None:
        """A request that only loads a model has no turn."""
        self.request, self.model, self._turn = request, model, turn
        self._tokens: list[TokenGenerated] = []
        self._changed = asyncio.Event()
        if turn:
            turn.observers.append(self._on_event)

    async def accepted(self) -> None:
        """Raises if the prompt is refused, while the status can still say so."""
        if turn := self._turn:
            await self._until(lambda: turn.state in (TurnState.READING, TurnState.WRITING))
            if turn.state is TurnState.WITHDRAWN:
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
        turn = self._turn
        if turn and turn.error:
            raise without_paths(turn.error, turn.model.spec)
        return (turn and turn.result) or ReplyFinished(0, "stop")

    def logprobs(self, tokens: Iterable[TokenGenerated]) -> list[dict[str, Any]] | None:
        """In the form that the two protocols share."""
        count = self.request.alternatives
        if count is None:
            return None
        return [
            _logprob(chance.token, chance.p)
            | {"top_logprobs": [_logprob(*other) for other in chance.top[:count]]}
            for token in tokens
            if (chance := token.probability)
        ]

    async def _until(self, ready: Callable[[], bool]) -> None:
        while self._turn and not (self._turn.ended or ready()):
            self._changed.clear()
            await self._changed.wait()

    def _on_event(self, event: TurnEvent) -> None:
        if isinstance(event, ReplyGrew):
            self._tokens += event.tokens
        self._changed.set()


def finish_reason(result: ReplyFinished) -> str:
    """The protocols have one word for the token limit and a full context."""
    return "stop" if result.reason == "stop" else "length"


def _logprob(token: str, p: float) -> dict[str, Any]:
    logprob = math.log(p) if p > 0 else _IMPOSSIBLE
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}
