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
        async with self._service.reply(body, read_completion) as reply:
            head = {
                "id": f"chatcmpl-{secrets.token_hex(12)}",
                "object": "chat.completion.chunk" if reply.request.stream else "chat.completion",
                "created": int(time.time()),
                "model": reply.model,
            }
            if reply.request.stream:
                await _stream(reply, head, responder)
                return
            tokens, result = await reply.whole(), await reply.finished()
            message = {"role": "assistant", **_said(tokens)}
            choice = _choice(reply, tokens, message=message, finish_reason=finish_reason(result))
            await responder.whole(head | choice | _figures(result))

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
        if any(model.progress is not None for model in self._service.runtime.models.values()):
            raise RefusalError(503, "The model is loading. Try again shortly.", "loading")
        return json_response({"status": "ok"})


async def _stream(reply: ReplyStream, head: dict[str, Any], responder: Responder) -> None:
    await responder.stream(head | _choice(reply, (), delta={"role": "assistant", "content": ""}))
    async for batch in reply.batches():
        await responder.stream(*(head | _choice(reply, [t], delta=_said([t])) for t in batch))
    result = await reply.finished()
    end = head | _choice(reply, (), delta={}, finish_reason=finish_reason(result))
    figures = _figures(result)
    last = [end, head | {"choices": []} | figures] if reply.request.usage_apart else [end | figures]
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
    return {"choices": [{"index": 0, "logprobs": logprobs, "finish_reason": None, **details}]}


def _figures(result: ReplyFinished) -> dict[str, Any]:
    usage = result.usage
    return {
        "usage": {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.completion_tokens,
            "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        },
        "timings": {
            "prompt_ms": round(result.timings.first_token_s * 1000),
            "predicted_per_second": result.timings.tokens_per_s,
        },
    }
