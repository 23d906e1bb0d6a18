"""The keys of a session file that record tool calls and their results."""

import json
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta

from termchat.core.errors import TermchatError
from termchat.core.message import Message, ToolCallPart, ToolResultPart
from termchat.core.text import normal_key
from termchat.store.entry import Entry, Shape, listed


class _CallKeys(Shape):
    id: str
    name: str
    arguments: Any = "{}"


class _ResultKeys(Shape):
    call: str
    seconds: Annotated[float, Meta(ge=0, le=10**9)] = 0.0
    cut: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0


def tool_keys(message: Message) -> dict[str, Any]:
    """None stands for a key that is left out."""
    if result := message.tool_result:
        return {
            "call": result.call,
            "error": message.error or ("failed" if result.error else None),
            "seconds": result.seconds or None,
            "cut": result.cut or None,
        }
    calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.tool_calls]
    return {"tool_calls": calls} if calls else {}


def with_tool_keys(entry: Entry, message: Message, *, answered: bool) -> Message:
    """Move a message's calls, or what makes it a result, out of its unknown keys.

    The first release let a file hold anything under `tool_calls`. So a value of another shape
    stays an unknown key, unless the message is `answered` by a result.
    """
    extra: dict[str, Any] = {}
    if message.role == "tool":
        keys = replace(entry, raw=message.extra).read(_ResultKeys, extra)
        result = ToolResultPart(
            keys.call, message.text, bool(message.error), keys.seconds, keys.cut
        )
        return message.revised(tool_result=result, extra=extra)
    key = next((key for key in message.extra if normal_key(key) == "tool_calls"), None)
    if key is None or message.role != "assistant":
        return message
    extra |= message.extra
    try:
        tables = enumerate(listed(extra.pop(key)), 1)
        calls = [_call(entry.child(raw, f"tool call {number}")) for number, raw in tables]
    except TermchatError:
        if answered:
            raise
        return message
    return message.revised(tool_calls=calls, extra=extra) if calls else message


def _call(entry: Entry) -> ToolCallPart:
    keys = entry.read(_CallKeys)
    arguments = keys.arguments
    if isinstance(arguments, dict):  # as a person would type them
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    if not isinstance(arguments, str):
        raise entry.wrong("arguments", arguments, "a JSON object in quotes, or a table")
    return ToolCallPart(keys.id, keys.name, arguments)
