"""Reads a chat completion request, as OpenAI and llama-server define it."""

from dataclasses import replace
from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment
from termchat.core.parameters import Value
from termchat.core.prompt import Prompt
from termchat.core.text import one_line
from termchat.server import fields
from termchat.server.errors import RefusalError, unsupported
from termchat.server.requests import GenerationRequest, RequestBody, RequestMessage, read_messages

MOST_CHOICES = 128


class _ImageUrl(Struct):
    url: str


class _ContentPart(Struct):
    type: str | None = None
    text: str | None = None
    image_url: _ImageUrl | str | None = None


class _OpenAiMessage(RequestMessage):
    content: str | list[_ContentPart] | None = None
    reasoning_content: str | None = None

    def read(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        if not isinstance(self.content, list):
            return self.content, [], self.reasoning_content
        text, after_text = "", False
        images: list[Attachment] = []
        for index, part in enumerate(self.content):
            if part.type == "text":
                text += "\n" * after_text + (part.text or "")
            elif part.type == "image_url":
                url = (
                    part.image_url.url if isinstance(part.image_url, _ImageUrl) else part.image_url
                )
                text += f"[img-{len(images)}]"
                images.append(fields.decode_image(url or "", f"{where}content[{index}].image_url"))
            else:
                raise unsupported(f"content of the type {one_line(part.type or '', 40)!r}")
            after_text = part.type == "text"
        return text, images, self.reasoning_content


class _ResponseFormat(Struct):
    type: str | None = None
    json_schema: fields.Body | None = None
    schema: Any = None

    def constraint(self) -> dict[str, Value]:
        if self.type in (None, "", "text"):
            return {}
        if self.type not in ("json_object", "json_schema"):
            problem = "response_format.type must be text, json_object or json_schema."
            raise RefusalError(400, problem)
        inner = (self.json_schema or {}).get("schema")
        field = "response_format.json_schema.schema" if inner else "response_format.schema"
        schema = inner or self.schema or fields.ANY_OBJECT
        return {"schema": fields.read_parameter("schema", schema, field)}


class _TemplateOptions(Struct):
    enable_thinking: bool | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class OpenAiBody(RequestBody):
    """The fields that a chat completion and a text completion share."""

    cache_prompt: bool | None = None
    stream_options: _StreamOptions | None = None

    def request_for(
        self, body: fields.Body, prompt: Prompt, sampling: dict[str, Value]
    ) -> GenerationRequest:
        fields.refuse(body, "logit_bias")
        choices = 1 if body.get("n") is None else body["n"]
        if isinstance(choices, bool) or choices not in range(1, MOST_CHOICES + 1):
            raise RefusalError(400, f"n must be a whole number from 1 to {MOST_CHOICES}.")
        return replace(
            self.request(prompt, sampling, bool(self.stream)),
            cached=self.cache_prompt is not False,
            usage_apart=bool(self.stream_options and self.stream_options.include_usage),
            choices=int(choices),
        )


class _Completion(OpenAiBody):
    messages: list[_OpenAiMessage] | None = None
    response_format: _ResponseFormat | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: _TemplateOptions | None = None


def read_completion(body: fields.Body) -> GenerationRequest:
    fields.refuse(body, "tools", "functions", "audio", "web_search_options", "lora")
    if body.get("tool_choice") not in (None, "none", "auto"):
        raise unsupported("tool_choice")
    asked = fields.validate(body, _Completion)
    sampling = fields.read_sampling(body, max_completion_tokens="max_tokens")
    sampling |= (asked.response_format or _ResponseFormat()).constraint()
    think = (asked.chat_template_kwargs or _TemplateOptions()).enable_thinking
    if asked.reasoning_effort:
        think = asked.reasoning_effort != "none"
    return asked.request_for(body, read_messages(asked.messages or (), think), sampling)
