"""The Anthropic-style routes."""

import secrets
from functools import partial

from starlette.routing import Route

from termchat.core.calls import arguments_of
from termchat.core.message import Usage
from termchat.core.protocol import ReplyFinished
from termchat.server.anthropic.requests import parse_message_request
from termchat.server.blocks import ReplyBlock, send_blocks
from termchat.server.fields import Body
from termchat.server.replies import ReplyStream
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, post

_DELTAS = {
    "thinking": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


def anthropic_routes(service: CompletionService) -> list[Route]:
    return [
        post("/v1/messages", partial(_answer, service)),
        post("/v1/messages/count_tokens", partial(_count, service)),
    ]


async def _answer(service: CompletionService, body: Body, responder: Responder) -> None:
    async with service.replies(body, parse_message_request, responder) as (reply,):
        await send_blocks(reply, _MessageWriter(reply.model), responder)


async def _count(service: CompletionService, body: Body, responder: Responder) -> None:
    await responder.whole({"input_tokens": await service.count(body, parse_message_request)})


class _MessageWriter:
    def __init__(self, model: str) -> None:
        id_ = f"msg_{secrets.token_hex(12)}"
        self._head = {"id": id_, "type": "message", "role": "assistant", "model": model}

    def opening(self, reply: ReplyStream) -> list[Body]:
        message = self._message([], Usage(reply.prompt_tokens))
        return [{"type": "message_start", "message": message}]

    def start(self, block: ReplyBlock) -> list[Body]:
        content = _content(block)
        return [{"type": "content_block_start", "index": block.index, "content_block": content}]

    def delta(self, block: ReplyBlock) -> Body:
        kind, key = _DELTAS[block.kind]
        delta = {"type": kind, key: block.pieces[-1]}
        return {"type": "content_block_delta", "index": block.index, "delta": delta}

    def stop(self, block: ReplyBlock) -> list[Body]:
        return [{"type": "content_block_stop", "index": block.index}]

    def ping(self) -> Body:
        return {"type": "ping"}

    def whole(self, reply: ReplyStream, blocks: list[ReplyBlock], result: ReplyFinished) -> Body:
        reason = _stop_reason(reply, result)
        stop = {"stop_sequence": result.stop_sequence} if reason == "stop_sequence" else {}
        return self._message(blocks, result.usage) | {"stop_reason": reason} | stop

    def closing(self, whole: Body) -> list[Body]:
        delta = {key: whole[key] for key in ("stop_reason", "stop_sequence")}
        ending = {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
        return [ending, {"type": "message_stop"}]

    def _message(self, blocks: list[ReplyBlock], usage: Usage) -> Body:
        return self._head | {
            "content": [_content(block) for block in blocks],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.prompt_tokens - usage.cached_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": 0,
                "output_tokens": usage.completion_tokens,
            },
        }


def _content(block: ReplyBlock) -> Body:
    if call := block.call:
        arguments = arguments_of(call) if block.pieces else {}
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
    if block.kind == "thinking":
        return {"type": "thinking", "thinking": block.text, "signature": ""}
    return {"type": "text", "text": block.text}


def _stop_reason(reply: ReplyStream, result: ReplyFinished) -> str:
    if result.reason != "stop":
        return "model_context_window_exceeded" if result.reason == "context" else "max_tokens"
    if reply.calls:
        return "tool_use"
    return "stop_sequence" if result.stop_sequence else "end_turn"
