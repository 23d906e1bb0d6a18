"""The routes of the Responses protocol."""

import itertools
import secrets
import time
from functools import partial

from starlette.routing import Route

from termchat.core.errors import ContextOverflowError
from termchat.core.protocol import ReplyFinished
from termchat.server.blocks import ReplyBlock, send_blocks
from termchat.server.errors import RefusalError
from termchat.server.fields import Body
from termchat.server.openai.responses.requests import IN_NAMESPACE, parse_response_request
from termchat.server.replies import ReplyStream
from termchat.server.service import CompletionService
from termchat.server.transport import Responder, openai_error, post

_CONTENT = {"thinking": "reasoning_text", "text": "output_text", "call": "function_call_arguments"}
_ID_PREFIXES = {"thinking": "rs", "text": "msg", "call": "fc"}


def response_routes(service: CompletionService) -> list[Route]:
    return [
        post("/v1/responses", partial(_answer, service)),
        post("/v1/responses/input_tokens", partial(_count, service)),
    ]


async def _answer(service: CompletionService, body: Body, responder: Responder) -> None:
    writer = _ResponseWriter(body)
    responder.failure = writer.failure
    try:
        async with service.replies(body, parse_response_request, responder) as (reply,):
            await send_blocks(reply, writer, responder)
    except ContextOverflowError:
        if body.get("stream"):  # Codex knows an overflow only as the end of a stream
            await responder.stream(writer.created())
        raise


async def _count(service: CompletionService, body: Body, responder: Responder) -> None:
    count = await service.count(body, parse_response_request)
    await responder.whole({"object": "response.input_tokens", "input_tokens": count})


class _ResponseWriter:
    def __init__(self, body: Body) -> None:
        self._id, self._numbers = secrets.token_hex(12), itertools.count()
        self._response: Body = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": body.get("model") or "",
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "tools": body.get("tools") or [],
            "tool_choice": body.get("tool_choice") or "auto",
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        }

    def created(self) -> Body:
        return self._event("created", response=self._response)

    def opening(self, reply: ReplyStream) -> list[Body]:
        self._response["model"] = reply.model
        return [self.created(), self.ping()]

    def start(self, block: ReplyBlock) -> list[Body]:
        item = self._item(block, "in_progress")
        added = self._event("output_item.added", output_index=block.index, item=item)
        if block.call:
            return [added]
        return [added, self._block_event("content_part.added", block, part=_part(block))]

    def delta(self, block: ReplyBlock) -> Body:
        return self._block_event(f"{_CONTENT[block.kind]}.delta", block, delta=block.pieces[-1])

    def stop(self, block: ReplyBlock) -> list[Body]:
        whole = {"arguments" if block.call else "text": block.text}
        events = [self._block_event(f"{_CONTENT[block.kind]}.done", block, **whole)]
        if not block.call:
            events.append(self._block_event("content_part.done", block, part=_part(block)))
        item = self._item(block, "completed")
        return [*events, self._event("output_item.done", output_index=block.index, item=item)]

    def ping(self) -> Body:
        """Write a real event, since Codex's idle timer takes no notice of a comment."""
        return self._event("in_progress", response=self._response)

    def whole(self, reply: ReplyStream, blocks: list[ReplyBlock], result: ReplyFinished) -> Body:
        usage, complete = result.usage, result.reason == "stop"
        return self._response | {
            "model": reply.model,
            "status": "completed" if complete else "incomplete",
            "incomplete_details": None if complete else {"reason": "max_output_tokens"},
            "output": [self._item(block, "completed") for block in blocks],
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_tokens,
                    "cache_write_tokens": 0,
                },
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {
                    "reasoning_tokens": sum(len(b.pieces) for b in blocks if b.kind == "thinking")
                },
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
        }

    def closing(self, whole: Body) -> list[Body]:
        return [self._event(whole["status"], response=whole)]

    def failure(self, refusal: RefusalError) -> list[Body]:
        """End a stream as OpenAI does: its packages raise at `error`, and Codex reads on."""
        error = openai_error(refusal)["error"]
        alarm = error | {"type": "error", "error": error, "sequence_number": next(self._numbers)}
        failed = self._response | {"status": "failed", "error": error}
        return [alarm, self._event("failed", response=failed)]

    def _event(self, kind: str, **details: object) -> Body:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **details}

    def _block_event(self, kind: str, block: ReplyBlock, **details: object) -> Body:
        details |= {} if block.call else {"content_index": 0}
        details |= {"logprobs": []} if kind.startswith("output_text") else {}
        return self._event(kind, item_id=self._item_id(block), output_index=block.index, **details)

    def _item_id(self, block: ReplyBlock) -> str:
        return f"{_ID_PREFIXES[block.kind]}_{self._id}{block.index}"

    def _item(self, block: ReplyBlock, status: str) -> Body:
        item: Body = {"id": self._item_id(block), "status": status}
        if call := block.call:
            namespace, _, name = call.name.rpartition(IN_NAMESPACE)
            item |= {"type": "function_call", "call_id": call.id, "name": name}
            return (
                item | {"arguments": block.text} | ({"namespace": namespace} if namespace else {})
            )
        item["content"] = [_part(block)] if block.pieces else []
        if block.kind == "thinking":
            return item | {"type": "reasoning", "summary": []}
        return item | {"type": "message", "role": "assistant"}


def _part(block: ReplyBlock) -> Body:
    part = {"type": _CONTENT[block.kind], "text": block.text}
    return {**part, "annotations": []} if block.kind == "text" else part
