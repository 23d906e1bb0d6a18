"""Filters a list by what has been typed."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_T = TypeVar("_T")
_LEAST_LIKENESS = 75
_SHORTEST_MISSPELLING = 4


def fuzzy(typed: str, items: Iterable[_T], text_of: Callable[[_T], str]) -> list[_T]:
    """Keep the items that hold every word; failing that, those that nearly do."""
    words = typed.casefold().split()
    texts = [(item, text_of(item).casefold()) for item in items]
    for holds in (str.__contains__, _in_order, _nearly):
        if found := [item for item, text in texts if all(holds(text, word) for word in words)]:
            return found
    return []


def _in_order(text: str, word: str) -> bool:
    letters = iter(text)
    return all(letter in letters for letter in word)


def _nearly(text: str, word: str) -> bool:
    from rapidfuzz import fuzz

    if len(word) < _SHORTEST_MISSPELLING:
        return word in text
    return fuzz.partial_ratio(word, text) >= _LEAST_LIKENESS
