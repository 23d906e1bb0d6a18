"""Parses a request of the Messages protocol."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment
from termchat.core.parameters import Value
from termchat.core.prompt import Prompt
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.prompts import ClientMessage, ContentPart, assemble_prompt, read_content
from termchat.server.requests import GenerationRequest, RequestBody
from termchat.server.tool_fields import earlier_call, offer_tools, refuse_tool_type, tool_spec

_BILLING_STAMP = re.compile(r"(?m)^x-anthropic-billing-header:.*\n*")
"""One client puts this line in its system prompt, and changes it with every request."""
_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}


class _BlockSource(Struct):
    type: str | None = None
    data: str | None = None


class _RequestBlock(ContentPart):
    source: _BlockSource | str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "str | list[_RequestBlock] | None" = None
    is_error: bool | None = None

    def read(self, where: str) -> str | Attachment:
        source = self.source if isinstance(self.source, _BlockSource) else _BlockSource()
        match self.type:
            case "image":
                return fields.decode_image(source.data or "?", f"{where}.source")
            case "document" if source.type == "text":
                return source.data or ""
            case "thinking" | "redacted_thinking" | "tool_use" | "tool_result":
                return ""
        return super().read(where)


class _AnthropicMessage(Struct):
    role: str | None = None
    content: str | list[_RequestBlock] | None = None

    def read(self, where: str) -> Iterator[ClientMessage]:
        """Yield each tool's result as a message of its own, and then the rest."""
        blocks = self.content if isinstance(self.content, list) else []
        calls, has_results = [], False
        for index, block in enumerate(blocks):
            place = f"{where}.content[{index}]"
            if block.type == "tool_use":
                calls.append(earlier_call(block.id, block.name, block.input, place))
            elif block.type == "tool_result":
                text, images = read_content(block.content, f"{place}.content")
                text, has_results = f"Error: {text}" if block.is_error else text, True
                yield ClientMessage(place, "tool", text, images, call_id=block.tool_use_id)
        text, images = read_content(self.content, f"{where}.content")
        if text or not has_results:
            thinking = "".join(block.thinking or "" for block in blocks)
            yield ClientMessage(where, self.role, text, images, thinking, calls)


class _AnthropicTool(Struct):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    input_schema: fields.Body | None = None


class _AnthropicChoice(Struct):
    type: str = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Thinking(Struct):
    type: str | None = None
    budget_tokens: Any = None


class _OutputConfig(Struct):
    format: fields.OutputFormat | None = None
    effort: str | None = None


class _MessagesBody(RequestBody):
    system: str | list[_RequestBlock] | None = None
    messages: list[_AnthropicMessage] | None = None
    tools: list[_AnthropicTool] | None = None
    tool_choice: _AnthropicChoice | None = None
    thinking: _Thinking | None = None
    output_config: _OutputConfig | None = None
    output_format: fields.OutputFormat | None = None

    def prompt(self) -> Prompt:
        system, images = read_content(self.system, "system")
        messages = [ClientMessage("system", "system", _BILLING_STAMP.sub("", system), images)]
        for index, message in enumerate(self.messages or ()):
            messages += message.read(f"messages[{index}]")
        # Unless it asks for thinking, a client takes the first block for the answer.
        think = self.thinking is not None and self.thinking.type != "disabled"
        return self._with_tools(assemble_prompt(messages, think, gather_system=False))

    def sampling(self) -> dict[str, Value]:
        """Parse the parameters that are not at the top level."""
        config = self.output_config or _OutputConfig()
        sampling = fields.parse_sampling({"reasoning_effort": config.effort})
        budget = {"budget_tokens": self.thinking and self.thinking.budget_tokens}
        sampling |= fields.parse_sampling(budget, "thinking.", budget_tokens="think_budget")
        if output := config.format or self.output_format:
            sampling |= output.constraint("output_config.format")
        return sampling

    def _with_tools(self, prompt: Prompt) -> Prompt:
        specs, choice = [], self.tool_choice or _AnthropicChoice()
        for index, tool in enumerate(self.tools or ()):
            refuse_tool_type(tool.type, "custom")
            where = f"tools[{index}]"
            specs.append(tool_spec(tool.name, tool.description, tool.input_schema, where))
        if choice.type not in _CHOICES:
            raise RefusalError(400, "tool_choice.type must be auto, none, any or tool.")
        named = (choice.name or "") if choice.type == "tool" else None
        return offer_tools(prompt, specs, _CHOICES[choice.type], named)


def parse_message_request(body: fields.Body) -> GenerationRequest:
    fields.refuse_unsupported(body, "mcp_servers", "container")
    asked = fields.validate(body, _MessagesBody)
    sampling = fields.parse_sampling(body, stop_sequences="stop") | asked.sampling()
    single = asked.tool_choice and asked.tool_choice.disable_parallel_tool_use
    request = asked.request(asked.prompt(), sampling, bool(asked.stream))
    return replace(request, most_calls=1 if single else None)
