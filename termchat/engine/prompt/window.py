"""Chooses which messages fit in the context."""

from collections.abc import Callable, Sequence

from termchat.core.errors import ContextOverflowError
from termchat.core.message import Message

_LEAST_REPLY = 16
_MOST_RESERVED = 4096
_STEPS_PER_CONTEXT = 3
_CHARACTERS_PER_TOKEN = 4
_BYTES_PER_TOKEN = 3
_TOKENS_PER_MESSAGE = 6
_TOKENS_PER_FILE = 256


def prompt_budget(context: int, max_tokens: int) -> int:
    """Return how many tokens a prompt may take, which leaves room for the reply."""
    reserved = max(_LEAST_REPLY, min(context // 4, _MOST_RESERVED))
    return context - (reserved if max_tokens < 0 else min(max_tokens + 1, reserved))


def first_message(
    messages: Sequence[Message], context: int, max_tokens: int, measure: Callable[[int], int]
) -> int:
    """Return the index of the oldest message to keep.

    `measure` gives the prompt's size from an index on. The start moves between marks about a third
    of a context apart, and a mark depends only on the messages before it. So the prefix stays the
    same for many turns, and after a restart too.
    """
    budget = prompt_budget(context, max_tokens)
    starts = [i for i, message in enumerate(messages) if i == 0 or message.role == "user"]
    marks = _marks(messages, set(starts), context // _STEPS_PER_CONTEXT)
    # Newest first, so that a very long conversation is never tokenized whole.
    chosen = _oldest_that_fits(marks, budget, measure)
    if chosen is None:
        chosen = _oldest_that_fits([i for i in starts if i > marks[-1]], budget, measure)
    if chosen is not None:
        return chosen
    needed = measure(starts[-1]) + (
        _LEAST_REPLY if max_tokens < 0 else min(max_tokens, _LEAST_REPLY)
    )
    if needed > context:
        raise ContextOverflowError(needed, context)
    return starts[-1]


def _marks(messages: Sequence[Message], starts: set[int], step: int) -> list[int]:
    marks, since = [0], 0
    for index, message in enumerate(messages):
        if since >= step and index in starts:
            marks.append(index)
            since = 0
        since += len(message.text) // _CHARACTERS_PER_TOKEN + _TOKENS_PER_MESSAGE
        since += len(message.attachments) * _TOKENS_PER_FILE
        for passage in (passage for reading in message.readings for passage in reading.passages):
            since += len(passage.text.encode(errors="replace")) // _BYTES_PER_TOKEN
    return marks


def _oldest_that_fits(starts: list[int], budget: int, measure: Callable[[int], int]) -> int | None:
    chosen = None
    for start in reversed(starts):
        if measure(start) > budget:
            break
        chosen = start
    return chosen
