"""Offers tools to a remote, and gathers the calls that it streams in pieces."""

import json
from dataclasses import dataclass, field
from typing import Any

from termchat.core.message import ToolCallPart
from termchat.core.prompt import Prompt
from termchat.core.tools import ToolNames, ToolSpec, new_call_id
from termchat.remote.untrusted import Json


def tool_fields(prompt: Prompt, names: ToolNames) -> dict[str, Any]:
    """The part of a request that offers the prompt's tools."""

    def function(tool: ToolSpec, **details: object) -> dict[str, object]:
        return {"type": "function", "function": {"name": names.spelt(tool.name), **details}}

    tools = [
        function(tool, description=tool.description, parameters=json.loads(tool.parameters))
        for tool in prompt.tools
    ]
    body: dict[str, Any] = {"tools": tools} if tools else {}
    if tools and (choice := prompt.tool_choice) != "auto":
        body["tool_choice"] = function(choice) if isinstance(choice, ToolSpec) else choice
    return body


@dataclass
class _Begun:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class CallCollector:
    """Pieces belong together by their index, unless they come with an id of their own."""

    def __init__(self, names: ToolNames) -> None:
        self._names = names
        self._calls: list[_Begun] = []
        self._by_index: dict[int, _Begun] = {}

    def add(self, piece: Json) -> None:
        index, id_, function = piece["index"].count, piece["id"].text, piece["function"]
        name, call = function["name"].text, self._by_index.get(index)
        unnumbered = name and piece["index"].number is None
        if call is None or id_ not in ("", call.id) or unnumbered:
            self._calls.append(call := _Begun(id_))
            self._by_index[index] = call
        call.name = call.name or name
        arguments = function["arguments"]
        call.arguments.append(
            json.dumps(arguments.value) if arguments.is_object else arguments.text
        )

    @property
    def calls(self) -> list[ToolCallPart]:
        return [
            ToolCallPart(
                call.id or new_call_id(),
                self._names.real(call.name),
                "".join(call.arguments).strip() or "{}",
            )
            for call in self._calls
        ]
