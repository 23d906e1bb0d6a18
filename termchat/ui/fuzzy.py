"""Filters a list by what has been typed."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_T = TypeVar("_T")
_LEAST_LIKENESS = 75
_SHORTEST_MISSPELLING = 4
_WORD = re.compile(r"\w+")
_FILLERS = {"a", "an", "the", "my", "this", "to", "of", "change", "choose", "open", "use"}


def fuzzy(typed: str, items: Iterable[_T], text_of: Callable[[_T], str]) -> list[_T]:
    """Keep the items that hold every word; failing that, those that nearly do."""
    words = typed.casefold().split()
    texts = [(item, text_of(item).casefold()) for item in items]
    for holds in (str.__contains__, _in_order, _nearly):
        if found := [item for item, text in texts if all(holds(text, word) for word in words)]:
            return found
    return []


def by_words(typed: str, items: Sequence[_T], text_of: Callable[[_T], str]) -> list[_T]:
    """Keep the items in which each typed word starts a word; failing that, is one typo from it.

    A command of that very name comes first, then those that have the words whole. Unlike `fuzzy`,
    this suits prose.
    """
    words = set(_WORD.findall(typed.casefold()))
    words = words - _FILLERS or words
    texts = [(item, _WORD.findall(text_of(item).casefold())) for item in items]
    command = f"/{typed.strip(' /').casefold()}"
    texts.sort(
        key=lambda each: (command not in text_of(each[0]).split(), len(words.difference(each[1])))
    )
    for fits in (str.startswith, _one_slip):
        if found := [
            item
            for item, text in texts
            if all(any(fits(each, word) for each in text) for word in words)
        ]:
            return found
    return []


def _one_slip(known: str, word: str) -> bool:
    from rapidfuzz.distance import OSA

    may_slip = len(word) > _SHORTEST_MISSPELLING and known[0] == word[0]
    return known.startswith(word) or (may_slip and OSA.distance(known, word) == 1)


def _in_order(text: str, word: str) -> bool:
    letters = iter(text)
    return all(letter in letters for letter in word)


def _nearly(text: str, word: str) -> bool:
    from rapidfuzz import fuzz

    if len(word) < _SHORTEST_MISSPELLING:
        return word in text
    return fuzz.partial_ratio(word, text) >= _LEAST_LIKENESS
