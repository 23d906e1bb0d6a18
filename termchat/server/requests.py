"""What a request asks for, whichever protocol it came in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment
from termchat.core.parameters import Overrides, Value
from termchat.core.prompt import Prompt
from termchat.core.sampling import LogitBias
from termchat.core.text import valid_unicode
from termchat.server.errors import RefusalError, unsupported
from termchat.server.fields import parse_parameter
from termchat.server.prompts import ClientMessage, assemble_prompt
from termchat.server.tool_fields import FunctionEntry


@dataclass(frozen=True)
class ModelRequest:
    """Which model a client wants, and how it is to be kept."""

    name: str
    keep_alive_s: float | None = None
    """How long it stays loaded once it is idle. None leaves that as it is."""
    context: int = 0
    """The smallest context that the client would like."""


@dataclass(frozen=True)
class GenerationRequest:
    """A client's request for a reply, validated and free of its protocol."""

    model: ModelRequest
    prompt: Prompt | None
    """With None, the request only loads the model, or only unloads it."""
    sampling: Overrides
    stream: bool
    alternatives: int | None
    """How many alternatives to report beside each token; None for no probabilities at all."""
    cached: bool = True
    usage_apart: bool = False
    """Whether a stream is to end with a chunk of its own for the usage."""
    choices: int = 1
    """How many replies to write, to each prompt."""
    other_prompts: tuple[Prompt, ...] = ()
    logit_bias: LogitBias = ()
    most_calls: int | None = None
    """How many of a reply's tool calls the client takes; None for all."""
    truncate: bool = False
    """Whether to leave out what does not fit in the context, rather than refuse the prompt."""

    @property
    def prompts(self) -> tuple[Prompt, ...]:
        return (self.prompt, *self.other_prompts) if self.prompt else ()


class RequestBody(Struct):
    """The fields that a request for a reply has in every protocol."""

    model: str | None = None
    stream: bool | None = None
    logprobs: bool | None = None
    top_logprobs: Any = None

    def request(
        self, prompt: Prompt | None, sampling: dict[str, Value], stream: bool
    ) -> GenerationRequest:
        count = sampling.get("n_probs", 0)
        if self.top_logprobs is not None:
            count = parse_parameter("n_probs", self.top_logprobs, "top_logprobs")
        alternatives = int(str(count)) if count or self.logprobs else None
        sampling = sampling | {"n_probs": 0 if alternatives is None else max(alternatives, 1)}
        model = ModelRequest(valid_unicode(self.model or ""))
        return GenerationRequest(model, prompt, sampling, stream, alternatives)


class RequestMessage(Struct):
    """An item of a chat's `messages`. OpenAI and Ollama each add their fields for the content."""

    role: str | None = None
    tool_calls: list[FunctionEntry] | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    function_call: Any = None

    def read_content(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        """Return its text, images and thinking."""
        raise NotImplementedError

    def read(self, where: str) -> ClientMessage:
        if self.function_call:
            raise unsupported(f"{where}.function_call")
        entries = enumerate(self.tool_calls or ())
        calls = [entry.call(f"{where}.tool_calls[{index}]") for index, entry in entries]
        content = self.read_content(where)
        return ClientMessage(where, self.role, *content, calls, self.tool_call_id, self.tool_name)


def parse_messages(messages: Iterable[RequestMessage], think: bool | None) -> Prompt:
    read = (message.read(f"messages[{index}]") for index, message in enumerate(messages))
    return assemble_prompt(read, think)


def parse_inputs(given: object, field: str, most: int) -> tuple[str | tuple[int, ...], ...]:
    """Parse a field that holds a text or a list of tokens, or a list of either."""

    def are_tokens(value: object) -> bool:
        return isinstance(value, list) and all(type(item) is int for item in value)

    single = not isinstance(given, list) or (given and are_tokens(given))
    items: Any = [given] if single else given
    if len(items) > most:
        raise RefusalError(400, f"{field} may have {most:,} items at most. Send them in parts.")
    if not all(isinstance(item, str) or are_tokens(item) for item in items):
        raise RefusalError(400, f"{field} must be a string, a list of strings, or tokens.")
    return tuple(valid_unicode(item) if isinstance(item, str) else tuple(item) for item in items)
