"""The OpenAI-style routes."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.models.catalog import ModelEntry
from termchat.server.errors import RefusalError
from termchat.server.fields import Body
from termchat.server.openai_requests import read_completion
from termchat.server.replies import ReplyStream, finish_reason
from termchat.server.served_models import modified
from termchat.server.service import CompletionService
from termchat.server.transport import JsonEndpoint, Responder, json_response


class OpenAiRoutes:
    def __init__(self, service: CompletionService) -> None:
        self._service = service
        self.routes = [
            Route("/v1/chat/completions", JsonEndpoint(self._complete), methods=["POST"]),
            Route("/v1/models", self._models),
            Route("/health", self._health),
        ]

    async def _complete(self, body: Body, responder: Responder) -> None:
        async with self._service.replies(body, read_completion) as replies:
            stream = replies[0].request.stream
            head = {
                "id": f"chatcmpl-{secrets.token_hex(12)}",
                "object": "chat.completion.chunk" if stream else "chat.completion",
                "created": int(time.time()),
                "model": replies[0].model,
            }
            await (_stream if stream else _whole)(replies, head, responder)

    def _models(self, _: Request) -> Response:
        data = [self._model(name, entry) for name, entry in self._service.models.listed().items()]
        return json_response({"object": "list", "data": data})

    def _model(self, name: str, entry: ModelEntry) -> dict[str, Any]:
        handles = self._service.runtime.models.values()
        info = next((each.info for each in handles if each.info and each.name == entry.name), None)
        meta: dict[str, Any] = {"vision": entry.mmproj is not None}
        if info:
            meta = {"vision": info.vision, "n_ctx": info.context}
        created = int(modified(entry).timestamp())
        head = {"id": name, "object": "model", "created": created, "owned_by": "termchat"}
        return head | {"meta": meta}

    async def _health(self, _: Request) -> Response:
        models = self._service.runtime.models.values()
        if any(m.progress is not None for m in models) and not any(m.info for m in models):
            raise RefusalError(503, "The model is loading. Try again shortly.", "loading")
        return json_response({"status": "ok"})


async def _whole(replies: list[ReplyStream], head: dict[str, Any], responder: Responder) -> None:
    choices, results = [], []
    for reply in replies:
        tokens, result = await reply.whole(), await reply.finished()
        message = {"role": "assistant", **_said(tokens)}
        choices.append(_choice(reply, tokens, message=message, finish_reason=finish_reason(result)))
        results.append(result)
    await responder.whole(head | {"choices": choices} | _figures(results))


async def _stream(replies: list[ReplyStream], head: dict[str, Any], responder: Responder) -> None:
    def chunk(reply: ReplyStream, *tokens: TokenGenerated, **details: object) -> dict[str, Any]:
        return head | {"choices": [_choice(reply, tokens, **details)]}

    opening = {"role": "assistant", "content": ""}
    await responder.stream(*(chunk(reply, delta=opening) for reply in replies))
    results = []
    async for reply, batch in ReplyStream.merged(replies):
        if batch:
            await responder.stream(*(chunk(reply, t, delta=_said([t])) for t in batch))
            continue
        results.append(await reply.finished())
        end = chunk(reply, delta={}, finish_reason=finish_reason(results[-1]))
        if len(results) < len(replies):
            await responder.stream(end)
    figures, apart = _figures(results), replies[0].request.usage_apart
    last = [end, head | {"choices": []} | figures] if apart else [end | figures]
    await responder.stream(*last, "[DONE]", last=True)


def _said(tokens: Sequence[TokenGenerated]) -> dict[str, str]:
    said = {"content": "".join(token.text for token in tokens)}
    thinking = "".join(token.thinking for token in tokens)
    return said | {"reasoning_content": thinking} if thinking else said


def _choice(
    reply: ReplyStream, tokens: Sequence[TokenGenerated], **details: object
) -> dict[str, Any]:
    entries = reply.logprobs(tokens)
    logprobs = {"content": entries} if entries else None
    return {"index": reply.index, "logprobs": logprobs, "finish_reason": None, **details}


def _figures(results: Sequence[ReplyFinished]) -> dict[str, Any]:
    """The prompt counts once, however many choices answer it."""
    prompt = results[0].usage.prompt_tokens
    written = sum(result.usage.completion_tokens for result in results)
    cached = min(result.usage.cached_tokens for result in results)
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
