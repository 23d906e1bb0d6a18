"""Lets a route await a turn's reply."""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import Any

from termchat.core.message import ToolCallPart
from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.runtime.events import ReplyGrew, TurnEvent
from termchat.runtime.turn import Turn, TurnState
from termchat.server.errors import without_paths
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
        if turn:
            turn.observers.append(self._on_event)

    async def accepted(self) -> None:
        """Raises if the prompt is refused, while the status can still say so."""
        if turn := self._turn:
            await self._until(lambda: turn.state in (TurnState.READING, TurnState.WRITING))
            if turn.state is TurnState.WITHDRAWN:
                await self.finished()

    @staticmethod
    async def merged(
        replies: Sequence["ReplyStream"],
    ) -> AsyncIterator[tuple["ReplyStream", list[TokenGenerated]]]:
        """Each reply's tokens, as many at a time as have arrived. An empty batch is its last."""
        unfinished = list(replies)
        while unfinished:
            await unfinished[0]._until(lambda: any(r._tokens or r._ended for r in unfinished))
            for reply in [r for r in unfinished if r._tokens or r._ended]:
                batch, reply._tokens = reply._tokens, []
                if not batch:
                    unfinished.remove(reply)
                yield reply, batch

    async def whole(self) -> list[TokenGenerated]:
        await self.finished()
        return self._tokens

    async def finished(self) -> ReplyFinished:
        await self._until(lambda: False)
        turn = self._turn
        if turn and turn.error:
            raise without_paths(turn.error, turn.model.spec)
        return (turn and turn.result) or ReplyFinished(0, "stop")

    @property
    def calls(self) -> Sequence[ToolCallPart]:
        """For the client to run. They are complete once the reply has finished."""
        return self._turn.reply.tool_calls[: self.request.most_calls] if self._turn else ()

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
        self._changed.set()


def finish_reason(result: ReplyFinished) -> str:
    """The protocols have one word for the token limit and a full context."""
    return "stop" if result.reason == "stop" else "length"


def openai_head(id_prefix: str, kind: str, model: str) -> dict[str, Any]:
    """The fields that every object of one answer starts with."""
    id_ = f"{id_prefix}-{secrets.token_hex(12)}"
    return {"id": id_, "object": kind, "created": int(time.time()), "model": model}


async def openai_ending(
    replies: Sequence[ReplyStream], head: dict[str, Any], last: dict[str, Any]
) -> list[dict[str, Any] | str]:
    """A stream's `last` chunk with the figures, in it or apart as asked, and its end mark."""
    figures = await openai_figures(replies)
    if replies[0].request.usage_apart:
        return [last, head | {"choices": []} | figures, "[DONE]"]
    return [last | figures, "[DONE]"]


async def openai_figures(replies: Sequence[ReplyStream]) -> dict[str, Any]:
    """Each prompt counts once, however many choices answer it."""
    results, choices = [await reply.finished() for reply in replies], replies[0].request.choices
    by_prompt = [results[at : at + choices] for at in range(0, len(results), choices)]
    prompt = sum(answers[0].usage.prompt_tokens for answers in by_prompt)
    written = sum(result.usage.completion_tokens for result in results)
    cached = sum(min(each.usage.cached_tokens for each in answers) for answers in by_prompt)
    return {
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": written,
            "total_tokens": prompt + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
        "timings": {
            "prompt_ms": round(results[0].timings.first_token_s * 1000),
            "predicted_per_second": results[0].timings.tokens_per_s,
        },
    }


def _logprob(token: str, p: float) -> dict[str, Any]:
    logprob = math.log(p) if p > 0 else _IMPOSSIBLE
    return {"token": token, "logprob": logprob, "bytes": list(token.encode())}
