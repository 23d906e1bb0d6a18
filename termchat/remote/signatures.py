"""Keeps what a server sent with a call's thinking, and wants back with that call.

Servers refuse each other's fields, so a signature goes only to the model that made it.
"""

import json
from typing import Any

from termchat.core.message import ToolCallPart
from termchat.remote.untrusted import Json

_THINKING_FIELDS = ("reasoning_content", "reasoning")
_STREAMED_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class SignatureCollector:
    """Notes the field that a reply's thinking comes in, and OpenRouter's `reasoning_details`."""

    def __init__(self, model: str) -> None:
        self._model, self._field = model, ""
        self._blocks: list[list[Json]] = []

    def add(self, delta: Json) -> None:
        used = (name for name in _THINKING_FIELDS if isinstance(delta[name].value, str))
        self._field = self._field or next(used, "")
        for piece in delta["reasoning_details"].items:
            if self._blocks and _continues(self._blocks[-1][-1], piece):
                self._blocks[-1].append(piece)
            elif piece.is_object:
                self._blocks.append([piece])

    def signature(self, extra_content: Json, *, first: bool) -> str:
        """Make one call's signature. The first call's also holds what belongs to the reply."""
        fields = {"extra_content": extra_content.value}
        if first:
            details = [_joined(block) for block in self._blocks]
            fields |= {"thinking_field": self._field, "reasoning_details": details}
        kept = {key: value for key, value in fields.items() if value}
        return json.dumps({"model": self._model, **kept}) if kept else ""


def signed(call: ToolCallPart, model: str, key: str) -> dict[str, Any]:
    """Return the field of a call's signature that is named `key`, if `model` put one there."""
    signature = Json.parse(call.signature)
    own = signature["model"].text == model
    return {key: signature[key].value} if own and signature[key] else {}


def thinking_fields(calls: list[ToolCallPart], model: str) -> list[str]:
    """List the fields in which `model` sent its thinking with these calls."""
    used = [signed(call, model, "thinking_field").get("thinking_field") for call in calls]
    return [name for name in _THINKING_FIELDS if name in used]


def _continues(last: Json, piece: Json) -> bool:
    same = all(last[key].value == piece[key].value for key in ("type", "index"))
    return same and last["type"].text in _STREAMED_KEYS and not last["signature"]


def _joined(pieces: list[Json]) -> dict[str, Any]:
    """Put a block together again. Its signature comes last, and holds only for its whole text."""
    block: dict[str, Any] = {}
    for piece in pieces:
        assert isinstance(piece.value, dict)
        block |= {key: value for key, value in piece.value.items() if value or key not in block}
    if streamed := _STREAMED_KEYS.get(pieces[0]["type"].text):
        block[streamed] = "".join(piece[streamed].text for piece in pieces)
    return block
