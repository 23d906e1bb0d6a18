"""Parses a request of the Responses protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from msgspec import Struct

from termchat.core.prompt import Prompt
from termchat.core.text import one_line
from termchat.core.tools import ToolSpec
from termchat.server import fields
from termchat.server.errors import RefusalError, unsupported
from termchat.server.prompts import ClientMessage, ContentPart, assemble_prompt, read_content
from termchat.server.requests import GenerationRequest, RequestBody
from termchat.server.tool_fields import earlier_call, offer_tools, refuse_tool_type, tool_spec

IN_NAMESPACE = "::"
"""Joins a namespace and a tool's name, in neither of which the protocol allows a colon."""
_STATEFUL = ("previous_response_id", "conversation", "prompt", "background")


class _Named(Struct):
    type: str | None = None
    namespace: str | None = None
    name: str | None = None

    @property
    def full_name(self) -> str:
        return IN_NAMESPACE.join(filter(None, (self.namespace, self.name))) if self.name else ""


class _InputItem(_Named):
    role: str | None = None
    content: str | list[ContentPart] | None = None
    summary: list[ContentPart] | None = None
    call_id: str | None = None
    arguments: Any = None
    output: str | list[ContentPart] | None = None

    def read(self, where: str) -> ClientMessage:
        match self.type:
            case None | "message":
                content = read_content(self.content, f"{where}.content")
                return ClientMessage(where, self.role, *content)
            case "reasoning":
                parts = self.content if isinstance(self.content, list) else None
                thinking = "\n".join(part.text or "" for part in parts or self.summary or ())
                return ClientMessage(where, "assistant", thinking=thinking)
            case "function_call":
                call = earlier_call(self.call_id, self.full_name, self.arguments, where)
                return ClientMessage(where, "assistant", calls=[call])
            case "function_call_output":
                output = read_content(self.output, f"{where}.output")
                return ClientMessage(where, "tool", *output, call_id=self.call_id)
            case "item_reference":
                raise _needs_state(f"the item_reference in {where}")
        raise unsupported(f"input of the type {one_line(self.type or '', 40)!r}")


class _ResponseTool(_Named):
    description: str | None = None
    parameters: fields.Body | None = None
    tools: "list[_ResponseTool] | None" = None

    def specs(self, where: str) -> Iterator[ToolSpec]:
        if self.type == "namespace" and not self.namespace:
            for index, tool in enumerate(self.tools or ()):
                tool.namespace = self.name
                yield from tool.specs(f"{where}.tools[{index}]")
        elif not (self.type or "").startswith("web_search"):  # Codex offers it unasked
            refuse_tool_type(self.type, "function")
            yield tool_spec(self.full_name, self.description, self.parameters, where)


class _ResponseChoice(_Named):
    mode: str | None = None
    tools: list[_Named] | None = None


class _Reasoning(Struct):
    effort: str | None = None


class _TextOptions(Struct):
    format: fields.OutputFormat | None = None


class _ResponseBody(RequestBody):
    instructions: str | None = None
    input: str | list[_InputItem] | None = None
    tools: list[_ResponseTool] | None = None
    tool_choice: str | _ResponseChoice | None = None
    parallel_tool_calls: bool | None = None
    reasoning: _Reasoning | None = None
    text: _TextOptions | None = None
    truncation: str | None = None

    def messages(self) -> Iterator[ClientMessage]:
        yield ClientMessage("instructions", "system", self.instructions)
        given = self.input or []
        items = [_InputItem(role="user", content=given)] if isinstance(given, str) else given
        read = (item.read(f"input[{index}]") for index, item in enumerate(items))
        for role, run in groupby(read, lambda message: message.role):
            messages = list(run)
            yield from [_one_reply(messages)] if role == "assistant" else messages

    def with_tools(self, prompt: Prompt) -> Prompt:
        tools = enumerate(self.tools or ())
        specs = [spec for index, tool in tools for spec in tool.specs(f"tools[{index}]")]
        if not isinstance(choice := self.tool_choice, _ResponseChoice):
            return offer_tools(prompt, specs, choice)
        if choice.type == "allowed_tools":
            allowed = {tool.full_name for tool in choice.tools or ()}
            return offer_tools(prompt, specs, choice.mode, allowed=allowed)
        return offer_tools(prompt, specs, "required", choice.full_name)


def parse_response_request(body: fields.Body) -> GenerationRequest:
    if stateful := next((key for key in _STATEFUL if body.get(key)), None):
        raise _needs_state(stateful)
    fields.refuse_unsupported(body, "top_logprobs")
    asked = fields.validate(body, _ResponseBody)
    effort = asked.reasoning and asked.reasoning.effort
    sampling = fields.parse_sampling(body, max_output_tokens="max_tokens")
    sampling |= fields.parse_sampling({"reasoning_effort": effort})
    if asked.text and asked.text.format:
        sampling |= asked.text.format.constraint("text.format")
    think = effort != "none" if effort else None
    prompt = asked.with_tools(assemble_prompt(asked.messages(), think, gather_system=False))
    return replace(
        asked.request(prompt, sampling, bool(asked.stream)),
        most_calls=1 if asked.parallel_tool_calls is False else None,
        truncate=asked.truncation == "auto",
    )


def _one_reply(items: Sequence[ClientMessage]) -> ClientMessage:
    """Put a reply's thinking, words and calls together again."""
    return items[0]._replace(
        text="\n\n".join(item.text for item in items if item.text),
        thinking="\n\n".join(item.thinking for item in items if item.thinking),
        calls=[call for item in items for call in item.calls],
    )


def _needs_state(feature: str) -> RefusalError:
    problem = f"termchat stores no responses, so it does not support {feature}."
    return RefusalError(400, f"{problem} Send the whole conversation as input.", "unsupported")
