"""Pairs the tool calls in a branch with their results."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from termchat.core.message import Message, ToolCallPart, ToolResultPart

NOT_RUN = "This call was not run."
BETWEEN_ROUNDS = "\n\n"
"""Separates the words of a reply's rounds, where they are given as one text."""


@dataclass(frozen=True)
class CallRecord:
    """A call with its outcome, as `run --json` and the Python API give it."""

    name: str
    arguments: dict[str, Any]
    result: str
    """The text that the model was given."""
    error: str | None
    """`failed`, `denied`, `stopped`, `interrupted` or `not run`; None if the call succeeded."""


class PairedCall(NamedTuple):
    """A call, with the `tool` message that answers it if there is one."""

    call: ToolCallPart
    result: Message | None

    @property
    def error(self) -> str:
        """A word or two on why the call has no proper result, or "" if it has one."""
        return self.result.error if self.result else "not run"


class Round(NamedTuple):
    """A question, or what a model wrote before it stopped, with the calls that it made."""

    message: Message
    calls: tuple[PairedCall, ...]


def paired(branch: Sequence[Message]) -> Iterator[Round]:
    """Yield each question and reply with its calls. A result that answers no call is left out."""
    for index, message in enumerate(branch):
        if message.role == "tool":
            continue
        results: dict[str, list[Message]] = {}
        while (index := index + 1) < len(branch) and (part := branch[index].tool_result):
            results.setdefault(part.call, []).append(branch[index])
        yield Round(message, tuple(_pair(message.tool_calls, results)))


def by_reply(branch: Sequence[Message]) -> list[list[Round]]:
    """Group the rounds of each reply together, and each question by itself."""
    groups: list[list[Round]] = []
    for each in paired(branch):
        if groups and groups[-1][-1].calls and each.message.role == "assistant":
            groups[-1].append(each)
        else:
            groups.append([each])
    return groups


def _pair(calls: Iterable[ToolCallPart], results: dict[str, list[Message]]) -> Iterator[PairedCall]:
    for call in calls:  # some servers give several calls one id
        yield PairedCall(call, results[call.id].pop(0) if results.get(call.id) else None)


def with_every_result(branch: Sequence[Message]) -> list[Message]:
    """Give each call one result, and drop stray results, as templates and servers demand."""
    messages = []
    for message, calls in paired(branch):
        messages.append(message)
        for call, result in calls:
            messages.append(result or Message.of_result(ToolResultPart(call.id, NOT_RUN, True)))
    return messages


def call_records(messages: Sequence[Message]) -> list[CallRecord]:
    return [
        CallRecord(
            each.call.name,
            arguments_of(each.call) or {},
            each.result.text if each.result else NOT_RUN,
            each.error or None,
        )
        for _, calls in paired(messages)
        for each in calls
    ]


def as_one_reply(rounds: Sequence[Message]) -> Message:
    """Merge a reply's rounds into the last: all words and tokens, and the first's readings."""
    replies = [message for message in rounds if message.role == "assistant"]
    if len(replies) == 1:
        return replies[0]
    usages = [reply.usage for reply in replies if reply.usage]
    written = sum(usage.completion_tokens for usage in usages)
    return replies[-1].revised(
        text=BETWEEN_ROUNDS.join(reply.text for reply in replies if reply.text),
        thinking=BETWEEN_ROUNDS.join(reply.thinking for reply in replies if reply.thinking),
        readings=replies[0].readings,
        refreshed=replies[0].refreshed,
        usage=replace(usages[-1], completion_tokens=written) if usages else None,
    )


def first_round(branch: Sequence[Message]) -> Message:
    """Return the message with which the branch's last reply began, before any of its calls."""
    return last_rounds(branch)[0]


def last_rounds(branch: Sequence[Message]) -> Sequence[Message]:
    """Return all the messages of the branch's last reply."""
    index = len(branch) - 1
    while index and (branch[index - 1].role == "tool" or branch[index - 1].tool_calls):
        if branch[index].role == "user":
            break
        index -= 1
    return branch[index:]


def end_of_round(branch: Sequence[Message], reply: Message) -> Message:
    """Return the last result of a reply's calls within `branch`, or else the reply."""
    for message in branch:
        if message.role == "tool" and message.parent == reply.id:
            reply = message
    return reply


def arguments_of(call: ToolCallPart) -> dict[str, Any] | None:
    """Parse a call's arguments, or return None: a remote or an edited file may give any text."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}", parse_constant=int)  # refuses NaN
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def shown_arguments(call: ToolCallPart) -> list[tuple[str, str]]:
    """List each argument's name and whole value: text as it is, and all else as JSON."""
    if (arguments := arguments_of(call)) is None:
        return [("arguments", call.arguments)]
    return [(name, _shown(value)) for name, value in arguments.items()]


def _shown(value: object) -> str:
    plain = isinstance(value, str) and value.strip()
    return str(value) if plain else json.dumps(value, ensure_ascii=False)
