"""Cuts long results down to what the context has room for."""

_BYTES_PER_CONTEXT_TOKEN = 1.5  # at about three bytes a token, half of the context
_SMALLEST = 400


class ResultBudget:
    """The room that all the results of one reply share. Each may take two thirds of the rest."""

    def __init__(self, largest: int) -> None:
        self._largest, self._spent = largest, 0

    def fit(self, text: str, context: int) -> tuple[str, int]:
        """Return the text cut to fit, and how many characters went. A `context` of 0 is unknown."""
        limit = self._largest
        if context:
            left = context * _BYTES_PER_CONTEXT_TOKEN - self._spent
            limit = min(limit, max(round(left * 2 / 3), _SMALLEST))
        self._spent += min(len(text.encode()), limit)
        return cut(text, limit)


def cut(text: str, limit: int) -> tuple[str, int]:
    """Keep `limit` bytes: the start, and the end, where a command says how it went."""
    data = text.encode()
    if len(data) <= limit:
        return text, 0
    head = data[: limit * 3 // 4].decode(errors="ignore")
    tail = data[len(data) - limit // 4 :].decode(errors="ignore")
    count = len(text) - len(head) - len(tail)
    return f"{head}\n[{count:,} characters were cut here]\n{tail}", count
