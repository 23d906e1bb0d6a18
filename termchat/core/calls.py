"""Pairs the tool calls in a branch with their results."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from termchat.core.message import Message, ToolCallPart, ToolResultPart

NOT_RUN = "This call was not run."


class PairedCall(NamedTuple):
    """A call, with the `tool` message that answers it if there is one."""

    call: ToolCallPart
    result: Message | None

    @property
    def error(self) -> str:
        """In a word or two, why it has no proper result. Empty if it has."""
        return self.result.error if self.result else "not run"


def paired(branch: Sequence[Message]) -> Iterator[tuple[Message, tuple[PairedCall, ...]]]:
    """Each question and reply, with its calls. A result that answers no call is left out."""
    for index, message in enumerate(branch):
        if message.role == "tool":
            continue
        results: dict[str, list[Message]] = {}
        while (index := index + 1) < len(branch) and (part := branch[index].tool_result):
            results.setdefault(part.call, []).append(branch[index])
        yield message, tuple(_pair(message.tool_calls, results))


def _pair(calls: Iterable[ToolCallPart], results: dict[str, list[Message]]) -> Iterator[PairedCall]:
    for call in calls:  # some servers give several calls one id
        yield PairedCall(call, results[call.id].pop(0) if results.get(call.id) else None)


def with_every_result(branch: Sequence[Message]) -> list[Message]:
    """As templates and servers demand it: each call has one result, and each result a call."""
    messages = []
    for message, calls in paired(branch):
        messages.append(message)
        for call, result in calls:
            messages.append(result or Message.of_result(ToolResultPart(call.id, NOT_RUN, True)))
    return messages


def first_round(branch: Sequence[Message]) -> Message:
    """Where the reply that ends `branch` began, before any of its calls."""
    index = len(branch) - 1
    while index and (branch[index - 1].role == "tool" or branch[index - 1].tool_calls):
        if branch[index].role == "user":
            break
        index -= 1
    return branch[index]


def arguments_of(call: ToolCallPart) -> dict[str, Any] | None:
    """None unless they are a JSON object. A remote model, or a typed file, may give anything."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}", parse_constant=int)  # refuses NaN
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def shown_arguments(call: ToolCallPart) -> list[tuple[str, str]]:
    """Each name with its whole value: text as it is, and all else as JSON."""
    if (arguments := arguments_of(call)) is None:
        return [("arguments", call.arguments)]
    return [(name, _shown(value)) for name, value in arguments.items()]


def _shown(value: object) -> str:
    plain = isinstance(value, str) and value.strip()
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
