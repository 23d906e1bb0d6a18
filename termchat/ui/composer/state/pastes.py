"""Folds the long pastes of a draft to chips, and unfolds them again."""

import re
from dataclasses import replace

from termchat.core.message import Message
from termchat.core.text import counted

FOLDED_FROM_LINES = 10
FOLDED_FROM_CHARACTERS = 2000
# With no-break spaces, so that the same words typed by hand are no chip.
_CHIP = re.compile(r"\[Pasted\xa0[\d,]+\xa0[a-z]+(?:\xa0#\d+)?\]")


def paste_size(text: str) -> str:
    lines = text.strip("\n").count("\n") + 1
    many = lines >= FOLDED_FROM_LINES
    return counted(lines, "line") if many else counted(len(text), "character")


class Pastes:
    """The long texts that have been pasted into one conversation's composer.

    The draft always holds the whole text. A paste is recognised in it by its content, so it stays
    folded however the text around it changes, and stops being folded once it is edited itself.
    """

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        """The text behind each chip."""

    def shown(self, pasted: str) -> str:
        """Return a chip for a long paste, and else the text itself."""
        lines = pasted.strip("\n").count("\n") + 1
        long = lines >= FOLDED_FROM_LINES or len(pasted) >= FOLDED_FROM_CHARACTERS
        return self._chip(pasted) if long else pasted

    def learn(self, message: Message) -> Message:
        """Take over the pastes of a stored message, which is given back without their places."""
        for start, end in message.pasted:
            self._chip(message.text[start:end])
        return replace(message, pasted=())

    def marked(self, draft: Message) -> Message:
        """Add the places of a draft's pastes, for storing."""
        return replace(draft, pasted=self._spans(draft.text)) if self._texts else draft

    def folded(self, text: str) -> str:
        for start, end in reversed(self._spans(text)):
            text = text[:start] + self._chip(text[start:end]) + text[end:]
        return text

    def unfolded(self, shown: str) -> str:
        return _CHIP.sub(lambda chip: self._texts.get(chip[0], chip[0]), shown)

    def chips(self, shown: str) -> list[tuple[int, int]]:
        return [chip.span() for chip in _CHIP.finditer(shown) if chip[0] in self._texts]

    def _chip(self, text: str) -> str:
        name = f"Pasted {paste_size(text)}".replace(" ", "\xa0")
        chip, number = f"[{name}]", 1
        while self._texts.setdefault(chip, text) != text:
            number += 1
            chip = f"[{name}\xa0#{number}]"
        return chip

    def _spans(self, text: str) -> tuple[tuple[int, int], ...]:
        """Find the pastes in a text: the earliest first, and the longest where they overlap."""
        spans, at = [], 0
        places = {paste: text.find(paste) for paste in self._texts.values()}
        while places := {paste: place for paste, place in places.items() if place >= 0}:
            first = min(places, key=lambda paste: (places[paste], -len(paste)))
            at = places[first] + len(first)
            spans.append((places[first], at))
            places = {p: place if place >= at else text.find(p, at) for p, place in places.items()}
        return tuple(spans)
