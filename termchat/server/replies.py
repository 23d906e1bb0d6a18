"""Lets a route await a turn's reply."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any

from termchat.core.message import ToolCallPart
from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.runtime.events import ContextChanged, ReplyGrew, TurnEvent
from termchat.runtime.turn.turn import Turn, TurnState
from termchat.server.requests import GenerationRequest

_IMPOSSIBLE = -9999.0  # JSON has no infinity; this is OpenAI's stand-in


class ReplyStream:
    """Holds tokens until the client takes them, so that a slow reader delays nobody else."""

    def __init__(
        self,
        request: GenerationRequest,
        model: str,
        turn: Turn | None,
        changed: asyncio.Event,
        index: int = 0,
    ) -> None:
        """A request that only loads a model has no turn. A request's choices share `changed`."""
        self.request, self.model, self.index = request, model, index
        self._turn, self._changed = turn, changed
        self._tokens: list[TokenGenerated] = []
        self.prompt_tokens = 0
        """The size of the prompt, which is known once it is accepted."""
        if turn:
            turn.observers.append(self._on_event)

    async def accepted(self) -> None:
        """Wait until the engine has the prompt. Raise a refusal while the status can tell it."""
        if turn := self._turn:
            await turn.accepted.wait()
            if turn.state is TurnState.WITHDRAWN:
                await self.finished()

    @staticmethod
    async def merged(
        replies: Sequence["ReplyStream"],
    ) -> AsyncIterator[tuple["ReplyStream", list[TokenGenerated]]]:
        """Yield each reply's tokens, all that have arrived at a time. Its last batch is empty."""
        unfinished = list(replies)
        while unfinished:
            await unfinished[0]._until(lambda: any(r._tokens or r._ended for r in unfinished))
            for reply in [r for r in unfinished if r._tokens or r._ended]:
                batch, reply._tokens = reply._tokens, []
                if not batch:
                    unfinished.remove(reply)
                yield reply, batch

    async def remaining_tokens(self) -> list[TokenGenerated]:
        """Wait for the end, and return the tokens that `merged` has not yielded."""
        await self.finished()
        return self._tokens

    async def finished(self) -> ReplyFinished:
        await self._until(lambda: False)
        turn = self._turn
        if turn and turn.error:
            raise turn.error
        return (turn and turn.result) or ReplyFinished(0, "stop")

    @property
    def calls(self) -> Sequence[ToolCallPart]:
        """The calls for the client to run. They are complete once the reply has finished."""
        return self._turn.reply.tool_calls[: self.request.most_calls] if self._turn else ()

    def logprobs(self, tokens: Iterable[TokenGenerated]) -> list[dict[str, Any]] | None:
        """Give the tokens' probabilities in the form that OpenAI's and Ollama's chats share."""
        count = self.request.alternatives
        if count is None:
            return None
        return [
            _logprob(chance.token, chance.p)
            | {"top_logprobs": [_logprob(*other) for other in chance.top[:count]]}
            for token in tokens
            if (chance := token.probability)
        ]

    @property
    def _ended(self) -> bool:
        return self._turn is None or self._turn.ended

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not (self._ended or ready()):
            self._changed.clear()
            await self._changed.wait()

    def _on_event(self, event: TurnEvent) -> None:
        if isinstance(event, ReplyGrew):
            self._tokens += event.tokens
        elif isinstance(event, ContextChanged):
            self.prompt_tokens = self.prompt_tokens or event.context.used
        self._changed.set()


def finish_reason(result: ReplyFinished) -> str:
    """Name the reason as the protocols do, with one word for a token limit and a full context."""
    return "stop" if result.reason == "stop" else "length"


def _logprob(token: str, p: float) -> dict[str, Any]:
    logprob = math.log(p) if p > 0 else _IMPOSSIBLE
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}
