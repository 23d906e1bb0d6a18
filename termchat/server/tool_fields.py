"""Parses the tools that a request offers, and the calls in its messages."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from msgspec import Struct

from termchat.core.message import ToolCallPart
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
    arguments: Any = None


class FunctionEntry(Struct):
    """An item of a chat's `tools` or `tool_calls`, or a `tool_choice`: all have this shape."""

    id: str | None = None
    type: str | None = None
    function: _Function | None = None

    def spec(self, where: str) -> ToolSpec:
        refuse_tool_type(self.type, "function")
        given = self.function or _Function()
        return tool_spec(given.name, given.description, given.parameters, f"{where}.function")

    def call(self, where: str) -> ToolCallPart:
        refuse_tool_type(self.type, "function")
        given = self.function or _Function()
        return earlier_call(self.id, given.name, given.arguments, f"{where}.function")


class _AllowedTools(Struct):
    mode: str | None = None
    tools: list[FunctionEntry] | None = None


class _ChatChoice(FunctionEntry):
    allowed_tools: _AllowedTools | None = None


class ToolFields(Struct):
    """The tools of a chat request, in OpenAI's protocol or Ollama's."""

    tools: list[FunctionEntry] | None = None
    tool_choice: str | _ChatChoice | None = None

    def offered_in(self, prompt: Prompt) -> Prompt:
        specs = [entry.spec(f"tools[{index}]") for index, entry in enumerate(self.tools or ())]
        if not isinstance(choice := self.tool_choice, _ChatChoice):
            return offer_tools(prompt, specs, choice)
        if subset := choice.allowed_tools:
            allowed = {entry.spec("allowed_tools").name for entry in subset.tools or ()}
            return offer_tools(prompt, specs, subset.mode, allowed=allowed)
        return offer_tools(prompt, specs, "required", choice.spec("tool_choice").name)


def refuse_tool_type(given: str | None, supported: str) -> None:
    if given and given != supported:
        raise unsupported(f"a tool of the type {one_line(given, 40)!r}")


def tool_spec(
    name: str | None, description: str | None, schema: dict[str, Any] | None, where: str
) -> ToolSpec:
    parameters = _json(_without_nulls(schema)) if schema else NO_PARAMETERS
    return ToolSpec(_name(name, where), valid_unicode(description or ""), parameters)


def earlier_call(id_: str | None, name: str | None, arguments: object, where: str) -> ToolCallPart:
    """Take a call with any arguments: a client sends back a malformed one, with its error."""
    text = valid_unicode(arguments) if isinstance(arguments, str) else _json(arguments or {})
    return ToolCallPart(valid_unicode(id_ or ""), _name(name, where), text or "{}")


def offer_tools(
    prompt: Prompt,
    tools: Sequence[ToolSpec],
    mode: str | None,
    named: str | None = None,
    allowed: Collection[str] | None = None,
) -> Prompt:
    """Add the tools, or only the `allowed` ones. `named` is one that the reply must call."""
    if len(tools) > MOST_TOOLS:
        raise RefusalError(400, f"tools may have {MOST_TOOLS} items at most. Offer fewer.")
    specs: dict[str, ToolSpec] = {}
    for tool in tools:
        if tool.name in specs:
            raise RefusalError(400, f"tools has two named {one_line(tool.name, 64)}. Rename one.")
        if allowed is None or tool.name in allowed:
            specs[tool.name] = tool
    return replace(prompt, tools=tuple(specs.values()), tool_choice=_choice(specs, mode, named))


def _choice(specs: dict[str, ToolSpec], mode: str | None, named: str | None) -> ToolChoice:
    match mode:
        case None | "auto":
            return "auto"
        case "none":
            return "none" if specs else "auto"
        case "required" if specs and named is None:
            return "required"
        case "required" if named in specs:
            return specs[named]
    raise RefusalError(400, "tool_choice must be auto, none, or required or a function in tools.")


def _name(given: str | None, where: str) -> str:
    if not given:
        raise RefusalError(400, f"{where}.name is missing. Name the function.")
    return valid_unicode(given)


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
