"""Reads the requests of Ollama's own protocol."""

from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment, Message
from termchat.core.prompt import Prompt
from termchat.core.text import valid_unicode
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.requests import GenerationRequest, RequestBody, RequestMessage, read_messages


class _OllamaMessage(RequestMessage):
    content: str | None = None
    images: list[str] | None = None
    thinking: str | None = None

    def read(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        return self.content, _images(self.images, where), self.thinking


class _OllamaBody(RequestBody):
    options: fields.Body | None = None
    format: Any = None
    think: bool | str | None = None

    def thinks(self) -> bool | None:
        if not isinstance(self.think, str):
            return self.think
        if self.think not in ("low", "medium", "high"):
            raise RefusalError(400, "think must be true, false, low, medium or high.")
        return True

    def request_for(self, prompt: Prompt | None) -> GenerationRequest:
        sampling = fields.read_sampling(self.options or {}, "options.", num_predict="max_tokens")
        if self.format == "json":
            sampling["schema"] = fields.ANY_OBJECT
        elif self.format and isinstance(self.format, dict):
            sampling["schema"] = fields.read_parameter("schema", self.format, "format")
        elif self.format:
            raise RefusalError(400, 'format must be "json" or a JSON schema.')
        return self.request(prompt, sampling, self.stream is not False)


class _GenerateBody(_OllamaBody):
    prompt: str | None = None
    images: list[str] | None = None
    system: str | None = None
    raw: bool | None = None


class _ChatBody(_OllamaBody):
    messages: list[_OllamaMessage] | None = None


class _PullBody(Struct):
    model: str | None = None
    name: str | None = None
    stream: bool | None = None


def read_generate(body: fields.Body) -> GenerationRequest:
    fields.refuse(body, "suffix", "template", "context")
    asked = fields.validate(body, _GenerateBody)
    if asked.raw and asked.system:
        raise RefusalError(400, "A raw prompt takes no system. Write it into the prompt.")
    turn = Message.of("user", valid_unicode(asked.prompt or ""), _images(asked.images))
    prompt = Prompt((turn,), valid_unicode(asked.system or ""), asked.thinks(), bool(asked.raw))
    return asked.request_for(prompt if turn.parts else None)


def read_chat(body: fields.Body) -> GenerationRequest:
    fields.refuse(body, "tools")
    asked = fields.validate(body, _ChatBody)
    prompt = read_messages(asked.messages, asked.thinks()) if asked.messages else None
    return asked.request_for(prompt)


def read_pull(body: fields.Body) -> tuple[str, bool]:
    """What to pull, and whether to stream the progress."""
    asked = fields.validate(body, _PullBody)
    return valid_unicode(asked.model or asked.name or ""), asked.stream is not False


def _images(encoded: list[str] | None, where: str = "") -> list[Attachment]:
    return [
        fields.decode_image(item, f"{where}images[{n}]") for n, item in enumerate(encoded or ())
    ]
