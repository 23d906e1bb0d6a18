"""Writes a prompt's messages and tools as OpenAI's API takes them."""

import base64
import functools
import io
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from termchat.core.calls import arguments_of
from termchat.core.message import Attachment, ImagePart, Message, ToolCallPart
from termchat.core.prompt import Prompt
from termchat.core.tools import ToolNames, ToolSpec
from termchat.media.layout import lay_out
from termchat.remote.discovery import Endpoint
from termchat.remote.server_kinds import GENERIC, ServerKind
from termchat.remote.signatures import signed, thinking_fields

_MAX_PIXELS = 2**21  # vision models scale down to this or less; the rest would only be upload


def messages_for(prompt: Prompt, names: ToolNames, endpoint: Endpoint) -> list[dict[str, Any]]:
    """Convert the turns of a prompt. For a text model, an image is there by its name alone."""
    system, turns = prompt.system, prompt.messages
    model, vision = endpoint.info.name, endpoint.info.vision
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    every_call = [call for turn in turns for call in turn.tool_calls]
    fields = endpoint.kind.thinking_fields or thinking_fields(every_call, model)
    # Many templates demand alternating roles, and none minds them.
    for role, group in groupby(turns, key=lambda turn: turn.role):
        run = list(group)
        if role == "tool":
            messages += _results(run, vision=vision)
            continue
        parts = [part for each in run for part in ("\n\n", *lay_out(each, vision=vision))][1:]
        messages.append({"role": role, "content": _content(parts)})
        if calls := run[-1].tool_calls:
            messages[-1]["tool_calls"] = [_call(call, names, model) for call in calls]
            messages[-1] |= signed(calls[0], model, "reasoning_details")
        if role == "assistant" and (calls or prompt.tools):  # DeepSeek wants it even if it is empty
            messages[-1] |= dict.fromkeys(fields, run[-1].thinking)
    if turns[-1].thinking:
        messages[-1]["reasoning_content"] = turns[-1].thinking
    return messages


def tool_fields(prompt: Prompt, names: ToolNames, kind: ServerKind) -> dict[str, Any]:
    """Return the part of a request that offers the prompt's tools."""

    def function(tool: ToolSpec, **details: object) -> dict[str, object]:
        return {"type": "function", "function": {"name": names.alias(tool.name), **details}}

    tools = [
        function(tool, description=tool.description, parameters=_parameters(tool, kind))
        for tool in prompt.tools
    ]
    body: dict[str, Any] = {"tools": tools} if tools else {}
    if tools and (choice := prompt.tool_choice) != "auto":
        body["tool_choice"] = function(choice) if isinstance(choice, ToolSpec) else choice
    return body


def _parameters(tool: ToolSpec, kind: ServerKind) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(tool.parameters)
    if kind is GENERIC and "properties" not in schema:  # OpenAI refuses such a schema
        return {"properties": {}, "additionalProperties": True} | schema
    return schema


def _call(call: ToolCallPart, names: ToolNames, model: str) -> dict[str, Any]:
    arguments = "{}" if arguments_of(call) is None else call.arguments  # servers refuse bad JSON
    function = {"name": names.alias(call.name), "arguments": arguments}
    extra = signed(call, model, "extra_content")  # Gemini's thought signature
    return {"id": call.id, "type": "function", "function": function, **extra}


def _results(results: Sequence[Message], *, vision: bool) -> Iterator[dict[str, Any]]:
    """Convert tool results. Those take only text, so their images follow in a user's message."""
    for each in results:
        assert each.tool_result
        text = _content(lay_out(each, vision=False))
        yield {"role": "tool", "tool_call_id": each.tool_result.call, "content": text}
    if vision and (images := [image for each in results for image in each.images]):
        shown = Message.of("user", "These images are part of the results above.", images)
        yield {"role": "user", "content": _content(lay_out(shown))}


def _content(parts: list[str | ImagePart]) -> str | list[dict[str, Any]]:
    if not any(isinstance(part, Attachment) for part in parts):
        return "".join(map(str, parts))  # the one form that every server takes
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": _data_url(part)}}
        for part in parts
    ]


@functools.lru_cache(maxsize=32)  # each turn sends them all again; a path is named by its content
def _data_url(image: Attachment) -> str:
    """Encode an image anew, so that it is upright and its metadata is not sent."""
    from termchat.media.images import load_image

    picture, encoded = load_image(image, _MAX_PIXELS), io.BytesIO()
    picture.info.clear()
    picture.save(encoded, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
