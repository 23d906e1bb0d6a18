"""Turns what was typed into a search into words and phrases, and finds them in text."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import islice

_MAX_TYPED = 1000
_MAX_OCCURRENCES = 20  # more would hardly change a rank
_ANYWHERE_FROM = 5  # letters: "index" is worth finding in "reindex", but not "cat" in "locate"
# Accents, and the vowel signs that Hebrew and Arabic usually leave out.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u00ad\ufe0f]")
# The letters of scripts that put spaces around words, and join nothing to the front of one.
_LETTER = "[0-9a-z\u00df-\u00f6\u00f8-\u02af\u0370-\u058f]"
_IS_LETTER = re.compile(_LETTER)
_TERM = re.compile(r'["“”„«「『]([^"“”«»」』]*)(["“”»」』]?)|([^\s"“”„«「『、。]+)')
_SENTENCE_MARKS = re.compile(r"^[(¿¡]+(?=\w)|(?<=\w)[.,;:!?)]+$")


def fold(text: str) -> str:
    """Remove what people do not type when they search: letter case, accents and variant forms."""
    if text.isascii():
        return text.lower()
    plain = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return plain.replace("’", "'").replace("ı", "i")


@dataclass(frozen=True)
class SearchTerm:
    """A word or a phrase to look for in folded text."""

    words: tuple[str, ...]
    pattern: re.Pattern[str]

    def weight(self, folded: str) -> float:
        """Count its occurrences. One within a longer word counts for less."""
        return sum(
            1.0 if _stands_alone(found) else 0.25
            for found in islice(self.pattern.finditer(folded), _MAX_OCCURRENCES)
        )


def parse_terms(typed: str) -> list[SearchTerm]:
    """Split a query into words, and phrases in quotes. No other character has a meaning."""
    terms = []
    for phrase, closed, word in _TERM.findall(fold(typed[:_MAX_TYPED].replace("，", " "))):
        words = phrase.split() or [_SENTENCE_MARKS.sub("", word)]
        if words[0]:
            terms.append(_term(words, exact=bool(closed)))
    return list(dict.fromkeys(terms))


def phrase_terms(typed: str) -> list[SearchTerm]:
    """Take the whole query as one phrase, which may start or end within a word."""
    words = fold(typed[:_MAX_TYPED]).split()
    return (
        [SearchTerm(tuple(words), re.compile(r"\s+".join(map(re.escape, words))))] if words else []
    )


def _term(words: list[str], *, exact: bool) -> SearchTerm:
    first, *rest = map(re.escape, words)
    if _IS_LETTER.match(words[0]) and (exact or rest or len(words[0]) < _ANYWHERE_FROM):
        first += f"(?<!{_LETTER}{first})"  # behind the word, so that `re` can scan for its letters
    end = f"(?!{_LETTER})" if exact and _IS_LETTER.match(words[-1][-1]) else ""
    # Punctuation or Markdown may come between the words of a phrase.
    return SearchTerm(tuple(words), re.compile(r"(?:[^\w\0]|_){1,40}?".join([first, *rest]) + end))


def _stands_alone(found: re.Match[str]) -> bool:
    text, (start, end) = found.string, found.span()
    joints = (text[max(start - 1, 0) : start + 1] if start else "", text[end - 1 : end + 1])
    return not any(len(_IS_LETTER.findall(joint)) == 2 for joint in joints)
