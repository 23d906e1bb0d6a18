"""Cuts long results down to what the context has room for."""

_BYTES_PER_CONTEXT_TOKEN = 1  # at about three bytes a token, a third of the context
_SMALLEST = 400
_TOOLS_AND_REPLY = 1500  # tokens


def result_room(largest: int, context: int, calls: int) -> int:
    """Return the bytes for each result of a round. A `context` of 0 is unknown."""
    share = max(context * _BYTES_PER_CONTEXT_TOKEN // calls, _SMALLEST)
    return min(largest, share) if context else largest


def briefing_room(largest: int, context: int) -> int:
    """Return the bytes for what a model is told of its folder unasked."""
    return result_room(largest, context and max(context - _TOOLS_AND_REPLY, 1), 1)


def cut(text: str, limit: int) -> tuple[str, int]:
    """Keep `limit` bytes: the start, and the end, where a command says how it went."""
    data = text.encode()
    if len(data) <= limit:
        return text, 0
    head = data[: limit * 3 // 4].decode(errors="ignore")
    tail = data[len(data) - limit // 4 :].decode(errors="ignore")
    count = len(text) - len(head) - len(tail)
    return f"{head}\n[{count:,} characters were cut here]\n{tail}", count
