"""Builds an assistant's message from the tokens that an engine streams."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from termchat.core import protocol as p
from termchat.core.message import Message, Timings


class ReplyBuilder:
    """Holds a reply in memory while it is written. `TurnRecorder` holds it in a conversation."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self.probabilities: list[p.TokenProbability] = []
        self.tokens_per_s = 0.0
        """The speed so far. The engine's own figure comes only at the end."""
        self._first_token_at: float | None = None
        self._later_tokens = 0
        self._thought_at: float | None = None

    @property
    def messages(self) -> list[Message]:
        """All that the turn has written: the reply of each round, and the results of its calls."""
        return [self.message]

    @property
    def untouched(self) -> bool:
        """Whether nothing else has changed or removed the message."""
        return True

    def revise(self, **changes: Any) -> None:
        self.message = self.message.revised(**changes)

    def add_tokens(self, tokens: Sequence[p.TokenGenerated]) -> None:
        now, message = time.monotonic(), self._current()
        if self._first_token_at is None:
            self._first_token_at = now
        elif now > self._first_token_at:
            self._later_tokens += len(tokens)
            self.tokens_per_s = self._later_tokens / (now - self._first_token_at)
        self.probabilities += [token.probability for token in tokens if token.probability]
        text, thought = "".join(t.text for t in tokens), "".join(t.thinking for t in tokens)
        timings = message.timings
        if thought:
            timings = timings or Timings()
            seconds = timings.thinking_s + now - (self._thought_at or now)
            timings, self._thought_at = replace(timings, thinking_s=round(seconds, 3)), now
        self.revise(text=message.text + text, thinking=message.thinking + thought, timings=timings)

    def add_figures(self, result: p.ReplyFinished) -> None:
        """A reply that was continued also counts the tokens that it had before."""
        earlier = self.message.usage.completion_tokens if self.message.usage else 0
        usage = replace(result.usage, completion_tokens=earlier + result.usage.completion_tokens)
        timings = replace(result.timings, thinking_s=(self.message.timings or Timings()).thinking_s)
        self.revise(usage=usage, timings=timings, seed=result.seed)

    def _current(self) -> Message:
        return self.message
