"""The parts that a chat completion's answer and a text completion's have in common."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from termchat.server.replies import ReplyStream


def head_fields(id_prefix: str, kind: str, model: str) -> dict[str, Any]:
    """Make the fields that every object of one answer starts with."""
    id_ = f"{id_prefix}-{secrets.token_hex(12)}"
    return {"id": id_, "object": kind, "created": int(time.time()), "model": model}


async def closing_chunks(
    replies: Sequence[ReplyStream], head: dict[str, Any], last: dict[str, Any]
) -> list[dict[str, Any] | str]:
    """Return a stream's `last` chunk, with the usage in it or after it, and the end mark."""
    usage = await usage_fields(replies)
    if replies[0].request.usage_apart:
        return [last, head | {"choices": []} | usage, "[DONE]"]
    return [last | usage, "[DONE]"]


async def usage_fields(replies: Sequence[ReplyStream]) -> dict[str, Any]:
    """Add up the usage and timings. Each prompt counts once, however many choices answer it."""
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
