"""Turns the chunks of a chat completion into the engine's events."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from termchat.core.message import FinishReason, Message, Timings, ToolCallPart, Usage
from termchat.core.protocol import ReplyFinished, ThinkingEnded, TokenGenerated, TokenProbability
from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import TAGS
from termchat.core.tools import ToolNames, new_call_id
from termchat.remote.signatures import SignatureCollector
from termchat.remote.untrusted import Json

_QUOTES = ("'", '"', "“", "‘")
_AT_A_LIMIT = ("length", "model_length", "max_tokens")
_FAILURES = {
    "content_filter": "stopped the reply with its content filter. Reword the message.",
    "repetition": "stopped the reply because it kept repeating itself. Try again.",
    "abort": "aborted the reply. Try again.",
    "error": "failed before the reply ended, and gave no reason. Try again.",
    "insufficient_system_resource": "was too busy to end the reply. Try again.",
}
"""What the server did, by the `finish_reason` that it gave."""


class ChunkReader:
    """Reads one streamed reply, giving token events and then its usage and timings."""

    def __init__(
        self, request: int, begun: Message, collector: "CallCollector", *, may_think: bool
    ) -> None:
        """Start a reply that carries on from `begun`. With `may_think`, heed a lone `</think>`."""
        self._unopened = UnopenedThinking() if may_think and not begun.parts else None
        self._request, self.collector = request, collector
        self._splitter = ThinkingSplitter(answering=bool(begun.text))
        self._echo = begun.text
        self._started = self._first_at = self._last_at = time.perf_counter()
        self._count = 0
        self._usage = self._timings = Json()
        self.reason: FinishReason = "stop"
        self.failure = ""
        """What the server did instead of finishing the reply, worded to follow its name."""

    def read(self, chunk: Json) -> Iterator[TokenGenerated | ThinkingEnded]:
        self._usage = chunk["usage"] or self._usage
        self._timings = chunk["timings"] or self._timings
        for choice in chunk["choices"].items[:1]:
            if (finish := choice["finish_reason"].text) in _AT_A_LIMIT:
                self.reason = "length"
            self.failure = _FAILURES.get(finish, self.failure)
            yield from self._tokens(choice)

    def flush(self) -> Iterator[TokenGenerated]:
        """Yield the text that was held back in case it became a marker."""
        thinking, text = self._splitter.flush()
        if thinking or text:
            yield TokenGenerated(self._request, text, thinking)

    @property
    def usage(self) -> Usage:
        count = self._usage["completion_tokens"].count or self._count
        cached = self._usage["prompt_tokens_details"]["cached_tokens"] or self._timings["cache_n"]
        return Usage(self._usage["prompt_tokens"].count, cached.count, count)

    def finished(self, seed: int | None) -> ReplyFinished:
        count = self.usage.completion_tokens
        span = self._last_at - self._first_at
        # The server's own figure is free of the network's bunching.
        speed = (self._timings["predicted_per_second"].number or (count - 1) / span) if span else 0
        timings = Timings(0.0, round(self._first_at - self._started, 3), round(float(speed), 1))
        return ReplyFinished(self._request, self.reason, self.usage, timings, seed)

    def _tokens(self, choice: Json) -> Iterator[TokenGenerated | ThinkingEnded]:
        delta = choice["delta"] or choice["message"]
        content = self._without_echo(delta["content"].text or delta["refusal"].text)
        reasoning = delta["reasoning_content"].text or delta["reasoning"].text
        chances = list(map(_probability, choice["logprobs"]["content"].items))
        self.collector.add(delta)
        if not (content or reasoning or chances or delta["tool_calls"]):
            return
        self._last_at = time.perf_counter()
        if not self._count:
            self._first_at = self._last_at
        self._count += len(chances) or 1
        thinking, text = self._splitter.feed(content)
        if reasoning or thinking:
            self._unopened = None
        if self._unopened and (ended := self._unopened.feed(text)):
            # A front that has printed the thinking cannot take it back, so it prints the tag too.
            yield TokenGenerated(self._request, text[: ended[1]] + TAGS.gap)
            yield ThinkingEnded(self._request, ended[0])
            self._splitter = ThinkingSplitter()
            thinking, text = self._splitter.feed(text[ended[1] :])
        for chance in chances[:-1]:
            yield TokenGenerated(self._request, "", "", chance)
        last = chances[-1] if chances else None
        yield TokenGenerated(self._request, text, reasoning + thinking, last)

    def _without_echo(self, content: str) -> str:
        """Strip the begun text, which some builds of llama-server repeat with the first token."""
        if not content:
            return ""
        echo, self._echo = self._echo, ""
        return content.removeprefix(echo) or content


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Json = field(default_factory=Json)


class CallCollector:
    """Gathers calls that are streamed in pieces, by their index unless they bring a new id."""

    def __init__(self, names: ToolNames, model: str) -> None:
        self._names, self._signatures = names, SignatureCollector(model)
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int, _PartialCall] = {}

    def add(self, delta: Json) -> None:
        self._signatures.add(delta)
        for piece in delta["tool_calls"].items:
            self._add_piece(piece)

    def _add_piece(self, piece: Json) -> None:
        index, id_, function = piece["index"].count, piece["id"].text, piece["function"]
        name, call = function["name"].text, self._by_index.get(index)
        unnumbered = name and piece["index"].number is None
        if call is None or id_ not in ("", call.id) or unnumbered:
            self._calls.append(call := _PartialCall(id_))
            self._by_index[index] = call
        call.name = call.name or name
        call.extra_content = piece["extra_content"] or call.extra_content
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
                self._signatures.signature(call.extra_content, first=number == 0),
            )
            for number, call in enumerate(self._calls)
        ]


class UnopenedThinking:
    """Finds the end of thinking whose start a remote never sent.

    Some templates write `<think>` into the prompt, so that the reply has only `</think>`. A reply
    that quotes the tag, has it in code or names both tags is only talking about it.
    """

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._tail = ""
        self._ended = False

    def feed(self, text: str) -> tuple[str, int] | None:
        """Add text. If the thinking ends, return it and where in `text` the answer starts."""
        if self._ended:
            return None
        self._pieces.append(text)
        recent = self._tail + text
        self._tail = recent[-len(TAGS.closer) :]
        if TAGS.closer not in recent:
            return None
        self._ended = True
        thinking, _, rest = "".join(self._pieces).partition(TAGS.closer)
        if TAGS.opener in thinking or thinking.count("`") % 2 or thinking.endswith(_QUOTES):
            return None
        return thinking.strip(), len(text) - len(rest)


def _probability(token: Json) -> TokenProbability:
    top = tuple((other["token"].text, _chance(other)) for other in token["top_logprobs"].items)
    return TokenProbability(token["token"].text, _chance(token), top)


def _chance(token: Json) -> float:
    logprob = token["logprob"].number
    return 0.0 if logprob is None else math.exp(min(logprob, 0))
