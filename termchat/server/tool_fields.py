"""Parses the tools that a request offers, and the calls and results in its messages."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import Struct

from termchat.core.calls import arguments_of
from termchat.core.message import Message, ToolCallPart, ToolResultPart
from termchat.core.prompt import Prompt
from termchat.core.text import one_line, valid_unicode
from termchat.core.tools import NO_PARAMETERS, ToolChoice, ToolSpec
from termchat.server.errors import RefusalError, unsupported

MOST_TOOLS = 512
_MAY_BE_NULL = ("const", "default")


class _Function(Struct):
    name: str | None = None
    description: str | None = None
    parameters: dict[str, Any] | None = None
    arguments: str | dict[str, Any] | None = None


class FunctionEntry(Struct):
    """An item of `tools` or of `tool_calls`, or a `tool_choice`: all three have this shape."""

    id: str | None = None
    type: str | None = None
    function: _Function | None = None

    def parse(self, where: str) -> tuple[str, _Function]:
        if self.type not in (None, "", "function"):
            raise unsupported(f"a tool of the type {one_line(self.type or '', 40)!r}")
        if not (self.function and self.function.name):
            raise RefusalError(400, f"{where}.function.name is missing. Name the function.")
        return valid_unicode(self.function.name), self.function


class ToolFields(Struct):
    tools: list[FunctionEntry] | None = None
    tool_choice: str | FunctionEntry | None = None

    def offered_in(self, prompt: Prompt) -> Prompt:
        if len(self.tools or ()) > MOST_TOOLS:
            raise RefusalError(400, f"tools may have {MOST_TOOLS} items at most. Offer fewer.")
        specs: dict[str, ToolSpec] = {}
        for index, entry in enumerate(self.tools or ()):
            name, function = entry.parse(f"tools[{index}]")
            if name in specs:
                raise RefusalError(400, f"tools has two named {one_line(name, 64)}. Rename one.")
            schema = _json(_without_nulls(function.parameters)) if function.parameters else ""
            description = valid_unicode(function.description or "")
            specs[name] = ToolSpec(name, description, schema or NO_PARAMETERS)
        return replace(prompt, tools=tuple(specs.values()), tool_choice=self._choice(specs))

    def _choice(self, specs: dict[str, ToolSpec]) -> ToolChoice:
        match self.tool_choice:
            case None | "auto":
                return "auto"
            case "none":
                return "none" if specs else "auto"
            case "required" if specs:
                return "required"
            case FunctionEntry() as named if (name := named.parse("tool_choice")[0]) in specs:
                return specs[name]
        raise RefusalError(
            400, "tool_choice must be auto, none, or required or a function in tools."
        )


@dataclass
class CallMatcher:
    """Matches results to calls: by id in OpenAI's protocol, by name or order in Ollama's."""

    unanswered: list[ToolCallPart] = field(default_factory=list)
    _count: int = 0

    def parse_calls(self, entries: list[FunctionEntry], where: str) -> list[ToolCallPart]:
        self.unanswered = []
        for index, entry in enumerate(entries):
            name, function = entry.parse(place := f"{where}tool_calls[{index}]")
            given = function.arguments or {}
            arguments = valid_unicode(given) if isinstance(given, str) else _json(given)
            self.unanswered.append(call := self._call(entry.id, name, arguments))
            if arguments_of(call) is None:
                raise RefusalError(400, f"{place}.function.arguments must be a JSON object.")
        return list(self.unanswered)

    def result_messages(
        self, result: Message, id_: str | None, name: str | None, where: str
    ) -> list[Message]:
        """Make a `tool` message, after a made-up call if Ollama's client has left that out."""
        id_, name, made_up = valid_unicode(id_ or ""), valid_unicode(name or ""), []
        matching = [call for call in self.unanswered if call.id == id_]
        if not matching:
            matching = sorted(self.unanswered, key=lambda call: call.name != name)
        if matching:
            self.unanswered.remove(call := matching[0])
        elif id_:
            problem = "names no call of the assistant's message before it."
            raise RefusalError(400, f"{where}tool_call_id {problem} Send that message too.")
        else:
            call = self._call(None, name or "tool", "{}")
            made_up = [Message.of("assistant", tool_calls=[call])]
        answer = Message.of_result(ToolResultPart(call.id, result.text), result.attachments)
        return [*made_up, answer]

    def _call(self, id_: str | None, name: str, arguments: str) -> ToolCallPart:
        self._count += 1
        return ToolCallPart(valid_unicode(id_ or f"call_{self._count}"), name, arguments)


def _json(value: object) -> str:
    return valid_unicode(json.dumps(value, ensure_ascii=False))


def _without_nulls(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop the nulls that Ollama's clients write for `items`, `required` and other unset keys."""
    kept = {key: value for key, value in schema.items() if value is not None or key in _MAY_BE_NULL}
    if isinstance(properties := kept.get("properties"), dict):
        kept["properties"] = {
            name: _without_nulls(each) if isinstance(each, dict) else each
            for name, each in properties.items()
        }
    return kept
