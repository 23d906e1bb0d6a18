"""Parses the requests of Ollama's own protocol."""

import math
import re
from dataclasses import replace
from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment, Message
from termchat.core.prompt import Prompt
from termchat.core.text import valid_unicode
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.requests import (
    GenerationRequest,
    ModelRequest,
    RequestBody,
    RequestMessage,
    parse_messages,
)
from termchat.server.tool_fields import ToolFields

_THINK_LEVELS = {
    "none": False,
    **dict.fromkeys(("minimal", "low", "medium", "high", "xhigh", "max"), True),
}
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}"
_SPAN = re.compile(rf"({_NUMBER})({'|'.join(_UNITS_S)})")
_DURATION = re.compile(rf"([-+]?)(?:({_NUMBER})|(?:{_SPAN.pattern}){{1,8}})")
_LONGEST_S = 10**9
_LARGEST_CONTEXT = 2**24


class _ModelBody(Struct):
    model: str | None = None
    keep_alive: Any = None
    options: fields.Body | None = None


class _OllamaMessage(RequestMessage):
    content: str | None = None
    images: list[str] | None = None
    thinking: str | None = None

    def read_content(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        return self.content, _images(self.images, f"{where}."), self.thinking


class _OllamaBody(RequestBody):
    options: fields.Body | None = None
    format: Any = None
    think: bool | str | None = None
    truncate: bool | None = None

    def thinks(self) -> bool | None:
        if not isinstance(self.think, str):
            return self.think
        if self.think not in _THINK_LEVELS:
            raise RefusalError(400, f"think must be true, false, {', '.join(_THINK_LEVELS)}.")
        return _THINK_LEVELS[self.think]

    def request_for(self, body: fields.Body, prompt: Prompt | None) -> GenerationRequest:
        sampling = fields.parse_sampling(self.options or {}, "options.", num_predict="max_tokens")
        if isinstance(self.think, str):
            sampling |= fields.parse_sampling({"reasoning_effort": self.think})
        if self.format == "json":
            sampling["schema"] = fields.ANY_OBJECT
        elif self.format and isinstance(self.format, dict):
            sampling["schema"] = fields.parse_parameter("schema", self.format, "format")
        elif self.format:
            raise RefusalError(400, 'format must be "json" or a JSON schema.')
        request = self.request(prompt, sampling, self.stream is not False)
        return replace(request, model=parse_model_request(body), truncate=bool(self.truncate))


class _GenerateBody(_OllamaBody):
    prompt: str | None = None
    images: list[str] | None = None
    system: str | None = None
    raw: bool | None = None


class _ChatBody(_OllamaBody):
    messages: list[_OllamaMessage] | None = None


class _NamingBody(Struct):
    model: str | None = None
    name: str | None = None
    stream: bool | None = None


def parse_generate(body: fields.Body) -> GenerationRequest:
    fields.refuse_unsupported(body, "suffix", "template", "context")
    asked = fields.validate(body, _GenerateBody)
    if asked.raw and asked.system:
        raise RefusalError(400, "A raw prompt takes no system. Write it into the prompt.")
    turn = Message.of("user", valid_unicode(asked.prompt or ""), _images(asked.images))
    prompt = Prompt((turn,), valid_unicode(asked.system or ""), asked.thinks(), bool(asked.raw))
    return asked.request_for(body, prompt if turn.parts else None)


def parse_chat(body: fields.Body) -> GenerationRequest:
    asked = fields.validate(body, _ChatBody)
    prompt = parse_messages(asked.messages, asked.thinks()) if asked.messages else None
    return asked.request_for(body, prompt and fields.validate(body, ToolFields).offered_in(prompt))


def parse_pull(body: fields.Body) -> tuple[str, bool]:
    """Return what to pull, and whether to stream the progress."""
    asked = fields.validate(body, _NamingBody)
    reference = valid_unicode(asked.model or asked.name or "").removesuffix(":latest")
    return reference, asked.stream is not False


def parse_show(body: fields.Body) -> str:
    asked = fields.validate(body, _NamingBody)
    return valid_unicode(asked.model or asked.name or "")


def parse_model_request(body: fields.Body) -> ModelRequest:
    asked = fields.validate(body, _ModelBody)
    context: Any = (asked.options or {}).get("num_ctx")
    # The size is only a wish, so an invalid one is passed over like one that does not fit.
    size = (
        int(min(context, _LARGEST_CONTEXT)) if type(context) in (int, float) and context > 0 else 0
    )
    return ModelRequest(valid_unicode(asked.model or ""), _keep_alive_s(asked.keep_alive), size)


def nanoseconds(seconds: float) -> int:
    """Convert a duration, to 1 at the least, since clients divide by it."""
    return max(1, round(seconds * 10**9))


def _keep_alive_s(given: object) -> float | None:
    """Parse seconds, or a duration as Go writes it. Any negative one means for ever."""
    if given in (None, ""):
        return None
    seconds = given
    if isinstance(given, str) and (found := _DURATION.fullmatch(given.strip())):
        spans = (float(count) * _UNITS_S[unit] for count, unit in _SPAN.findall(given))
        seconds = (float(found[2] or 0) + sum(spans)) * (-1 if found[1] == "-" else 1)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise RefusalError(400, 'keep_alive must be seconds, or a duration such as "5m".')
    return seconds if 0 <= seconds < _LONGEST_S else math.inf


def _images(encoded: list[str] | None, where: str = "") -> list[Attachment]:
    return [
        fields.decode_image(item, f"{where}images[{n}]") for n, item in enumerate(encoded or ())
    ]
