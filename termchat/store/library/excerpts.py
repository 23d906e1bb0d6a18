"""Cuts one readable line out of a message."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice, takewhile

from termchat.core.text import printable
from termchat.store.library.query import SearchTerm, fold

Span = tuple[int, int]
_BEFORE, _LENGTH = 40, 220
_LONGEST_WORD = 20
_PLACES_TRIED = 50
_LAYOUT = re.compile(
    r"(?m)^[ \t]*(?:(?:```+|~~~+)[\w+#-]*[ \t]*$|[-|:=*_ \t]{3,}$|(?:(?:#{1,6}|>+|[-*+])[ \t]+)+)"
    r"|\[img-[0-9]+\]"
)
# These marks are surely Markdown: `2**3`, `a*b*c` and `__init__` stay as they are.
_INLINE = re.compile(
    r"`([^`\n]{1,200})`"
    r"|(?<![\w*])\*{1,3}(?=[^\s*])([^*\n]{1,200})(?<=\S)\*{1,3}(?![0-9A-Za-z*])"
    r"|!?\[([^\[\]\n]{1,200})\]\([a-z]+://[^()\s]{1,2000}\)"
)


def plain_line(text: str) -> str:
    """Return the words of some Markdown, on one line."""
    text = _INLINE.sub(lambda found: found[found.lastindex or 0], _LAYOUT.sub("", text))
    return printable(" ".join(text.split()))


def excerpt(text: str, terms: Sequence[SearchTerm]) -> tuple[str, tuple[Span, ...]]:
    """Return the stretch of `text` that holds the most of `terms`, and their places in it."""
    start = _densest(text, terms)
    # Take whole lines where they are short, so that their Markdown can be recognised.
    near = max(start - 10 * _LENGTH, 0)
    low, high = max(text.rfind("\n", near, start) + 1, near), start + 10 * _LENGTH
    line = plain_line(text[low:high])
    if not _places(line, terms):  # it is in a link's address, say
        line = printable(" ".join(text[low:high].split()))
    start = _densest(line, terms)
    begin, end = max(start - _BEFORE, 0), start + _LENGTH
    if begin and (space := line.find(" ", begin - 1, start)) >= 0:
        begin = space + 1
    if end < len(line) and (space := line.rfind(" ", end - _LONGEST_WORD, end + 1)) >= 0:
        end = space
    cut_before = begin or (low and text[low - 1] != "\n")
    cut_after = end < len(line) or high < len(text)
    line = "…" * bool(cut_before) + line[begin:end] + "…" * cut_after
    return line, tuple((first, last) for first, last, _ in _places(line, terms))


def _densest(text: str, terms: Sequence[SearchTerm]) -> int:
    """Return where the shortest stretch with the most different terms starts."""
    places = _places(text, terms)

    def density(index: int) -> tuple[int, int]:
        start = places[index][0]
        near = takewhile(lambda place: place[0] < start + _LENGTH // 2, places[index:])
        nearest = {term: first for first, _, term in reversed(list(near))}
        return len(nearest), start - max(nearest.values())

    return places[max(range(len(places)), key=density)][0] if places else 0


def _places(text: str, terms: Sequence[SearchTerm]) -> list[tuple[int, int, int]]:
    """List the first matches of each term in order, each as its start, end and term's number."""
    folded = fold(text)
    found = sorted(
        (*match.span(), number)
        for number, term in enumerate(terms)
        for match in islice(term.pattern.finditer(folded), _PLACES_TRIED)
    )
    if text.isascii() or not found:
        return found
    lengths = {character: len(fold(character)) for character in set(text)}
    ends = list(accumulate(map(lengths.__getitem__, text)))
    return [
        (bisect_right(ends, a), max(bisect_right(ends, b), bisect_right(ends, b - 1) + 1), number)
        for a, b, number in found
    ]
