"""Guesses the next tokens from text that is already in the context."""

from collections.abc import Iterable

# A match's length, and the draft it earns. Shorter drafts cost nearly as much as plain decoding.
_DRAFTS = {10: 15, 6: 7}
_LONGEST_PAUSE = 64


class Speculator:
    """Drafts what followed the last time the text ran as it does now.

    On a CPU, checking a draft costs about a third of a decode per token, so a draft has to be
    mostly right to pay. Its length follows the length of the match, and misses earn a pause.
    """

    def __init__(self, tokens: Iterable[int]) -> None:
        self._text = "".join(map(chr, tokens))  # a character per token, for str.rfind's speed
        self._pause = 0
        self._penalty = 1

    def add(self, token: int) -> None:
        self._text += chr(token)

    def draft(self, limit: int) -> list[int]:
        if self._pause:
            self._pause -= 1
            return []
        text = self._text
        for length, size in _DRAFTS.items():
            at = text.rfind(text[-length:], 0, len(text) - 1) if len(text) > length else -1
            if at >= 0:
                return list(map(ord, text[at + length : at + length + min(size, limit)]))
        return []

    def judge(self, drafted: int, accepted: int) -> None:
        if 3 * accepted > drafted:
            self._penalty = 1
        else:
            self._pause = self._penalty
            self._penalty = min(2 * self._penalty, _LONGEST_PAUSE)
