"""The OpenAI-style routes."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from termchat.core.protocol import ReplyFinished, TokenGenerated
from termchat.models.catalog.catalog import ModelEntry
from termchat.models.gguf.checks import USABLE
from termchat.server.errors import RefusalError
from termchat.server.fields import Body
from termchat.server.openai.answer_parts import closing_chunks, head_fields, usage_fields
from termchat.server.openai.requests import parse_completion
from termchat.server.openai.text_completions import complete_text
from termchat.server.replies import ReplyStream, finish_reason
from termchat.server.served_models import modified_at
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, json_response, post


class OpenAiRoutes:
    def __init__(self, service: CompletionService) -> None:
        self._service = service
        self.routes = [
            post("/v1/chat/completions", self._complete),
            post("/v1/completions", partial(complete_text, service)),
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._named_model),
            Route("/health", self._health),
        ]

    async def _complete(self, body: Body, responder: Responder) -> None:
        async with self._service.replies(body, parse_completion, responder) as replies:
            stream = replies[0].request.stream
            kind = "chat.completion.chunk" if stream else "chat.completion"
            head = head_fields("chatcmpl", kind, replies[0].model)
            await (_stream if stream else _whole)(replies, head, responder)

    async def _models(self, _: Request) -> Response:
        listed = await asyncio.to_thread(self._service.models.listed)
        data = [self._model(name, entry) for name, entry in listed.items()]
        return json_response({"object": "list", "data": data})

    async def _named_model(self, request: Request) -> Response:
        if not (asked := request.path_params["name"]):
            return await self._models(request)
        name, resolved = await self._service.choose(asked, USABLE)
        assert resolved.entry, "only local models are served"
        return json_response(self._model(name, resolved.entry))

    def _model(self, name: str, entry: ModelEntry) -> dict[str, Any]:
        resident = self._service.residency.loaded.get(name)
        meta: dict[str, Any] = {"vision": entry.mmproj is not None}
        if resident and (info := resident.handle.info):
            meta = {"vision": info.vision, "n_ctx": info.context}
        if entry.header.kind == "embedding":
            meta["embedding"] = True
        created = int(modified_at(entry).timestamp())
        head = {"id": name, "object": "model", "created": created, "owned_by": "termchat"}
        return head | {"meta": meta}

    async def _health(self, _: Request) -> Response:
        models = self._service.runtime.models.values()
        if silent_s := self._service.stalled_s:
            problem = f"The engine has made no progress for {silent_s:.0f} s. Restart the server."
            raise RefusalError(503, problem, "stalled")
        if any(m.progress is not None for m in models) and not any(m.info for m in models):
            raise RefusalError(503, "The model is loading. Try again shortly.", "loading")
        return json_response({"status": "ok"})


async def _whole(replies: list[ReplyStream], head: dict[str, Any], responder: Responder) -> None:
    choices = []
    for reply in replies:
        tokens, result = await reply.remaining_tokens(), await reply.finished()
        message: dict[str, Any] = {"role": "assistant", **_content(tokens)}
        if reply.calls:
            message |= {"content": message["content"] or None, "tool_calls": _calls(reply)}
        choices.append(
            _choice(
                reply, tokens, message=message, finish_reason=_chat_finish_reason(reply, result)
            )
        )
    await responder.whole(head | {"choices": choices} | await usage_fields(replies))


async def _stream(replies: list[ReplyStream], head: dict[str, Any], responder: Responder) -> None:
    def chunk(reply: ReplyStream, *tokens: TokenGenerated, **details: object) -> dict[str, Any]:
        return head | {"choices": [_choice(reply, tokens, **details)]}

    opening = {"role": "assistant", "content": ""}
    await responder.stream(*(chunk(reply, delta=opening) for reply in replies))
    responder.ping = lambda: chunk(replies[0], delta={"content": ""})
    results = []
    async for reply, batch in ReplyStream.merged(replies):
        if batch:
            await responder.stream(*(chunk(reply, t, delta=_content([t])) for t in batch))
            continue
        results.append(await reply.finished())
        for index, call in enumerate(_calls(reply)):
            await responder.stream(chunk(reply, delta={"tool_calls": [{"index": index, **call}]}))
        end = chunk(reply, delta={}, finish_reason=_chat_finish_reason(reply, results[-1]))
        if len(results) < len(replies):
            await responder.stream(end)
    await responder.stream(*await closing_chunks(replies, head, end), last=True)


def _chat_finish_reason(reply: ReplyStream, result: ReplyFinished) -> str:
    return "tool_calls" if reply.calls and result.reason == "stop" else finish_reason(result)


def _calls(reply: ReplyStream) -> list[dict[str, Any]]:
    return [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in reply.calls
    ]


def _content(tokens: Sequence[TokenGenerated]) -> dict[str, str]:
    content = {"content": "".join(token.text for token in tokens)}
    thinking = "".join(token.thinking for token in tokens)
    return content | {"reasoning_content": thinking} if thinking else content


def _choice(
    reply: ReplyStream, tokens: Sequence[TokenGenerated], **details: object
) -> dict[str, Any]:
    entries = reply.logprobs(tokens)
    logprobs = {"content": entries} if entries else None
    return {"index": reply.index, "logprobs": logprobs, "finish_reason": None, **details}
