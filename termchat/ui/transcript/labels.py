"""The words around a message: who wrote it, what it cost and how it ended."""

import re

from termchat.core.message import FinishReason, Message
from termchat.core.text import counted, one_line
from termchat.ui.markdown.rows import Span

_ENDINGS: dict[FinishReason | None, Span] = {
    "length": Span("reached the token limit", "warning"),
    "context": Span("ran out of context", "warning"),
    "rounds": Span("unfinished: reached the limit of rounds", "warning"),
    "cancelled": Span("stopped", "warning"),
    "interrupted": Span("interrupted", "warning"),
    "error": Span("failed", "error"),
}


def short_model(model: str) -> str:
    """Return a model's name without its organisation, folder or `.gguf`."""
    name = re.split(r"[/\\]", model.rstrip("/\\"))[-1]
    return one_line(re.sub(r"(?i)\.gguf$", "", name))


def speaker(message: Message) -> str:
    return "You" if message.role == "user" else short_model(message.model) or "Assistant"


def speed(tokens_per_s: float) -> str:
    return f"{tokens_per_s:.1f} tok/s" if tokens_per_s < 10 else f"{tokens_per_s:,.0f} tok/s"


def thinking_label(reply: Message, *, live: bool) -> str:
    """Say how long a reply thought. If it was not timed, as in an import, count its words."""
    seconds = reply.timings.thinking_s if reply.timings else 0
    minutes, rest = divmod(max(round(seconds), 1), 60)
    time = f"{minutes} min {rest} s" if minutes else f"{rest} s"
    if live:
        return f"Thinking… {time}" if seconds >= 1 else "Thinking…"
    return f"Thought for {time if seconds else counted(len(reply.thinking.split()), 'word')}"


def footer(reply: Message, earlier_tokens: int = 0) -> list[Span]:
    facts = []
    if tokens := earlier_tokens + (reply.usage.completion_tokens if reply.usage else 0):
        facts.append(counted(tokens, "token"))
    if reply.timings and reply.timings.tokens_per_s > 0:
        facts.append(speed(reply.timings.tokens_per_s))
    parts = [Span(fact, "muted") for fact in facts]
    if reply.finish in _ENDINGS:
        parts.append(_ENDINGS[reply.finish])
    return [span for part in parts for span in (Span(" · ", "muted"), part)][1:]
