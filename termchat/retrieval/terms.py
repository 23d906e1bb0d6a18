"""Turns text in any language, or code, into the terms that it is searched by.

No language is detected and no stemmer is chosen. A word also stands for its overlapping runs of
letters, which an inflected form or a compound shares with it. Scripts without spaces are taken two
characters at a time.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

_MARKS = "".join(c for c in map(chr, range(0x300, 0x3100)) if unicodedata.category(c)[0] == "M")
_SYLLABIC = "\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"  # one character says something
_UNSPACED = f"{_SYLLABIC}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30ff"
_WORD = re.compile(rf"[\w{_MARKS}]+")
_ASCII_SPACES = "".join(c if _WORD.match(c) else " " for c in map(chr, range(128)))
_PLAIN, _DIGIT = re.compile("[A-Za-z0-9][a-z0-9]{,63}"), re.compile(r"\d")
_RUN = re.compile(rf"([{_UNSPACED}]+)")
_CHARACTER = re.compile(rf".[{_MARKS}]*")
_IS_SYLLABIC = re.compile(f"[{_SYLLABIC}]")
_HAS_ROOTS = re.compile("[\u0590-\u06ff]")  # Hebrew and Arabic words are short, and change inside
_IDENTIFIER_BREAK = re.compile(r"_+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_INVISIBLE = re.compile("[\u00ad\u0640\u200b\u200d\u2060\ufeff]")
# Accents, and the vowel points that writers leave out. Indic and Thai marks are letters, and stay.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u064b-\u065f\u0670\u093c]")
_LETTERS = str.maketrans("ıđłøةىیکँ", "idloهييكं")
_LONGEST_WORD = 64
_LONGEST_WITH_GRAMS = 32
_GRAM = "#"
"""Starts a run of letters, so that it is never taken for a word. `^` is the edge of its word."""
TERM_PUNCTUATION = "#^"


class Word(NamedTuple):
    """A word, or two characters of a script without spaces."""

    term: str
    pieces: tuple[str, ...] = ()
    """The words that an identifier is made of."""
    grams: tuple[str, ...] = ()


def words_of(text: str) -> list[Word]:
    return [word for run in _runs(text) for word in _words(run)]


def indexed(text: str) -> tuple[str, str]:
    """Return the words of a text in their order, and the further terms that lead to them."""
    words, further = zip(("", ""), *map(_indexed, _runs(text)), strict=True)
    return " ".join(words[1:]), " ".join(further[1:])


def forget_words() -> None:
    _indexed.cache_clear()


def as_title(word: Word) -> str:
    """Return the term for a word of a heading, or for a name where it is defined."""
    return f"^{word.term}"


def as_pattern(term: str) -> str:
    """Make a regular expression that finds a term in folded text that has not been indexed."""
    letters = re.escape(term.lstrip(TERM_PUNCTUATION))
    starts, ends = rf"(?<![^\W_]{letters})", r"(?![^\W_])"
    if term.startswith(f"{_GRAM}^"):
        return letters + starts
    return letters if term[0] == _GRAM or _RUN.match(term) else letters + starts + ends


def folded(text: str) -> str:
    """Remove case and accents, and write every script's digits as 0 to 9."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_LETTERS)
    digits = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), bare)
    return unicodedata.normalize("NFC", digits)


def _runs(text: str) -> list[str]:
    if text.isascii():  # several times quicker, and alike
        return text.translate(_ASCII_SPACES).split()
    return _WORD.findall(_INVISIBLE.sub("", unicodedata.normalize("NFKC", text)))


@lru_cache(maxsize=2**16)
def _indexed(run: str) -> tuple[str, str]:
    if _PLAIN.fullmatch(run):  # a short cut for most words
        return run.lower(), " ".join(_grams(run.lower()))
    words = _words(run)
    further = (term for word in words for term in (*word.pieces, *word.grams))
    return " ".join(word.term for word in words), " ".join(further)


def _words(run: str) -> list[Word]:
    words: list[Word] = []
    for index, part in enumerate(_RUN.split(run)):
        if index % 2:
            words += _pairs(part)
        elif word := _spaced(part[:_LONGEST_WORD]):
            words.append(word)
    return words


def _pairs(run: str) -> list[Word]:
    characters = _CHARACTER.findall(folded(run))
    singles = [(_GRAM + c,) if _IS_SYLLABIC.match(c) else () for c in characters]
    if len(characters) == 1:
        return [Word(characters[0], grams=singles[0])]
    singles[-2] += singles[-1]
    return [Word(a + b, grams=singles[n]) for n, (a, b) in enumerate(pairwise(characters))]


def _spaced(written: str) -> Word | None:
    pieces = [piece for part in _IDENTIFIER_BREAK.split(written) if (piece := folded(part))]
    if not pieces:
        return None
    grams = [gram for piece in pieces for gram in _grams(piece)]
    # In Vietnamese, the accents are all that tells many words apart.
    if not written.isascii() and (accented := written.lower()) != "".join(pieces):
        grams.append(_GRAM * 2 + accented.replace("_", ""))
    return Word("".join(pieces), tuple(pieces) if len(pieces) > 1 else (), tuple(grams))


def _grams(word: str) -> list[str]:
    if len(word) > _LONGEST_WITH_GRAMS or _DIGIT.search(word):
        return []
    size, edged = 3 if _HAS_ROOTS.match(word) else 4, f"^{word}"
    return [_GRAM + edged[at : at + size] for at in range(len(edged) - size + 1)]
