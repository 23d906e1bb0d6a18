"""What a request asks for, whichever protocol it came in."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from termchat.core.message import Attachment, Message
from termchat.core.parameters import Overrides, Value
from termchat.core.prompt import Prompt
from termchat.core.sampling import LogitBias
from termchat.core.text import one_line, valid_unicode
from termchat.server.errors import RefusalError, unsupported
from termchat.server.fields import parse_parameter
from termchat.server.tool_fields import CallMatcher, FunctionEntry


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

    @property
    def prompts(self) -> tuple[Prompt, ...]:
        return (self.prompt, *self.other_prompts) if self.prompt else ()


class RequestBody(Struct):
    """The fields that a request for a reply has in both protocols."""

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
    """An item of `messages`. Each protocol adds its own fields for the content."""

    role: str | None = None
    tool_calls: list[FunctionEntry] | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    function_call: Any = None

    def parse(self, where: str) -> tuple[str | None, list[Attachment], str | None]:
        """Return its text, images and thinking. `where` starts the name of each of its fields."""
        raise NotImplementedError


def parse_messages(messages: Iterable[RequestMessage], think: bool | None) -> Prompt:
    """Make a prompt of a request's messages, with the system messages gathered at its start."""
    system, turns, matcher = [], [], CallMatcher()
    for index, message in enumerate(messages):
        where = f"messages[{index}]."
        if message.function_call:
            raise unsupported(f"{where}function_call")
        text, images, thinking = message.parse(where)
        text, thinking = valid_unicode(text or ""), valid_unicode(thinking or "")
        match role := message.role or "":
            case "system" | "developer":
                if images:
                    raise unsupported("an image in a system message")
                system.append(text)
            case "user":
                turns.append(Message.of("user", text, images))
                matcher.unanswered.clear()
            case "assistant":
                calls = matcher.parse_calls(message.tool_calls or [], where)
                turns.append(Message.of("assistant", text, images, thinking, tool_calls=calls))
            case "tool":
                result = Message.of("user", text, images)
                turns += matcher.result_messages(
                    result, message.tool_call_id, message.tool_name, where
                )
            case _:
                problem = f"must be system, user, assistant or tool, not {one_line(role, 40)!r}."
                raise RefusalError(400, f"{where}role {problem}")
    if not any(turn.role == "user" for turn in turns):
        raise RefusalError(400, "messages must hold at least one message from the user.")
    if turns[-1].tool_calls:
        raise RefusalError(400, "The last message has tool_calls. Add a tool message for each.")
    return Prompt(tuple(turns), "\n\n".join(filter(None, system)), think)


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
