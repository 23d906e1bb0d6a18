"""Guesses the next tokens from text that is already in the context."""

from collections.abc import Iterable

from termchat.engine.scheduling.batching import Draft

_SEARCHED = (8, 4, 3, 2)
_NEARBY = 4
_LONG = 12
# For a match of each length, how often the next token is the same too, before anything is known.
_USUAL = (0.0, 0.3, 0.25, 0.35, 0.45, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
_LEARNING_RATE = 0.08


class Speculator:
    """Drafts the tokens that followed an earlier occurrence of the latest ones (prompt lookup).

    Each token shows whether the guess for it was right, drafted or not. So it learns at no cost how
    far this reply repeats its context, and says with each draft how likely it is to hold.
    """

    def __init__(self, tokens: Iterable[int]) -> None:
        self._text = "".join(map(chr, tokens))  # a character per token, for str.rfind's speed
        self._rates = list(_USUAL)
        self._source = self._matched = 0
        """Where the guess for the next token stands, and how many tokens before it agree."""

    def add(self, token: int) -> None:
        hit = bool(self._matched) and self._text[self._source] == chr(token)
        self._text += chr(token)
        if self._matched:
            self._learn(min(self._matched, _LONG), hit)
        if hit:
            self._source, self._matched = self._source + 1, self._matched + 1
        else:
            self._search()

    def draft(self, limit: int) -> Draft:
        guesses = self._text[self._source : self._source + limit] if self._matched else ""
        chances, chance = [], 1.0
        for length in range(self._matched, self._matched + len(guesses)):
            chance *= self._rates[min(length, _LONG)]
            chances.append(chance)
        return Draft(list(map(ord, guesses)), chances)

    def _learn(self, length: int, hit: bool) -> None:
        # A hit is evidence for longer matches too, and a miss is evidence against shorter ones.
        for other in range(length, _LONG + 1) if hit else range(1, length + 1):
            weight = _LEARNING_RATE if other == length else _LEARNING_RATE / 2
            self._rates[other] += weight * (hit - self._rates[other])

    def _search(self) -> None:
        text, end = self._text, len(self._text) - 1
        for length in _SEARCHED:
            if length <= end and (at := text.rfind(text[-length:], 0, end)) >= 0:
                self._source, self._matched = at + length, length
                return
        # After a small change, as in a correction, a copy goes on close to where it broke off.
        at = text.find(text[-1], self._source, min(self._source + _NEARBY, end))
        self._source, self._matched = (at + 1, 1) if at >= 0 else (self._source, 0)
