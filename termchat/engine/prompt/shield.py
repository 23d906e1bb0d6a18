"""Keeps the spellings of control tokens in untrusted text from becoming control tokens."""

import re
import secrets

from termchat.core.thinking_dialects import MARKERS
from termchat.engine.native.vocabulary import Vocabulary

_SEPARATOR = f"\ufdd0{secrets.token_hex(8)}\ufdd0"


class ControlTokenShield:
    """Puts a separator inside each such spelling before templating, and tokenizes around it.

    Turning off special-token parsing would not do: it cannot tell the template's text from the
    user's, and llama.cpp matches user-defined tokens such as `<think>` regardless.
    """

    def __init__(self, vocabulary: Vocabulary, template: str) -> None:
        self._vocabulary = vocabulary
        # Vocabularies also use user-defined tokens for runs of spaces and for HTML tags.
        structure = template + "".join(MARKERS)
        self._spellings = {
            text
            for token in vocabulary.special
            if len((text := vocabulary.text(token)).strip()) > 1
            and (token in vocabulary.control or text in structure or "|" in text)
        }
        self._lengths = {len(text) for text in self._spellings}
        initials = sorted({re.escape(text[0]) for text in self._spellings})
        self._initials = re.compile("|".join(initials) or "(?!)")

    def covers(self, text: str) -> bool:
        """Whether `text` is one special token, which untrusted text therefore cannot produce."""
        return text in self._spellings

    def protect(self, text: str) -> str:
        def separate(match: re.Match[str]) -> str:
            at = match.start()
            special = any(text[at : at + length] in self._spellings for length in self._lengths)
            return match[0] + _SEPARATOR if special else match[0]

        return self._initials.sub(separate, text)

    def tokenize(self, text: str) -> list[int]:
        first, *rest = text.split(_SEPARATOR)
        tokens = self._vocabulary.tokenize(first)
        for part in rest:
            tokens += self._vocabulary.tokenize_inside(part)
        return tokens
