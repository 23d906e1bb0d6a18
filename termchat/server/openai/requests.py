"""Parses a chat completion request, as OpenAI and llama-server define it."""

import math
import re
from dataclasses import replace

from msgspec import Struct

from termchat.core.message import Attachment
from termchat.core.parameters import Value
from termchat.core.prompt import Prompt
from termchat.core.sampling import LogitBias
from termchat.server import fields
from termchat.server.errors import RefusalError
from termchat.server.prompts import ContentPart, read_content
from termchat.server.requests import GenerationRequest, RequestBody, RequestMessage, parse_messages
from termchat.server.tool_fields import ToolFields

MOST_CHOICES = 128
_STRONGEST_BIAS = 100


class _OpenAiMessage(RequestMessage):
    content: str | list[ContentPart] | None = None
    reasoning_content: str | None = None

    def read_content(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        return *read_content(self.content, f"{where}.content"), self.reasoning_content


class _TemplateOptions(Struct):
    enable_thinking: bool | None = None
    reasoning_effort: str | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class OpenAiBody(RequestBody):
    """The fields that a chat completion and a text completion share."""

    cache_prompt: bool | None = None
    stream_options: _StreamOptions | None = None

    def request_for(
        self, body: fields.Body, prompt: Prompt, sampling: dict[str, Value]
    ) -> GenerationRequest:
        choices = 1 if body.get("n") is None else body["n"]
        if isinstance(choices, bool) or choices not in range(1, MOST_CHOICES + 1):
            raise RefusalError(400, f"n must be a whole number from 1 to {MOST_CHOICES}.")
        return replace(
            self.request(prompt, sampling, bool(self.stream)),
            cached=self.cache_prompt is not False,
            usage_apart=bool(self.stream_options and self.stream_options.include_usage),
            choices=int(choices),
            logit_bias=_logit_bias(body.get("logit_bias") or {}),
        )


class _Completion(OpenAiBody):
    messages: list[_OpenAiMessage] | None = None
    response_format: fields.OutputFormat | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: _TemplateOptions | None = None
    parallel_tool_calls: bool | None = None


def parse_completion(body: fields.Body) -> GenerationRequest:
    fields.refuse_unsupported(body, "functions", "audio", "web_search_options", "lora")
    asked = fields.validate(body, _Completion)
    sampling = fields.parse_sampling(
        body, max_completion_tokens="max_tokens", thinking_budget_tokens="think_budget"
    )
    sampling |= (asked.response_format or fields.OutputFormat()).constraint("response_format")
    options = asked.chat_template_kwargs or _TemplateOptions()
    think = options.enable_thinking
    if effort := asked.reasoning_effort or options.reasoning_effort:
        think = effort != "none"
        sampling |= fields.parse_sampling({"reasoning_effort": effort})
    prompt = fields.validate(body, ToolFields).offered_in(
        parse_messages(asked.messages or (), think)
    )
    most_calls = 1 if asked.parallel_tool_calls is False else None
    return replace(asked.request_for(body, prompt, sampling), most_calls=most_calls)


def _logit_bias(given: object) -> LogitBias:
    """Parse OpenAI's object, or llama-server's list of pairs, in which false bans a token."""
    pairs = list(given.items()) if isinstance(given, dict) else given
    biases: dict[int, float] = {}
    for pair in pairs if isinstance(pairs, list) else [pairs]:
        match pair:
            case (token, False) if _is_token(token):
                biases[int(str(token))] = -math.inf
            case (token, int(bias) | float(bias)) if (
                _is_token(token) and abs(bias) <= _STRONGEST_BIAS
            ):
                biases[int(str(token))] = bias
            case _:
                problem = f"to numbers from -{_STRONGEST_BIAS} to {_STRONGEST_BIAS}"
                raise RefusalError(400, f"logit_bias must map token ids {problem}. See /tokenize.")
    return tuple(sorted(biases.items()))


def _is_token(given: object) -> bool:
    return re.fullmatch("[0-9]{1,9}", str(given)) is not None
