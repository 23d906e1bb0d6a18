"""Reads LaTeX source a token or a literal argument at a time."""

import re

from termchat.ui.maths.nodes import CannotTypesetError

# As in TeX, the spaces after a command's name belong to it.
_TOKEN = re.compile(r"(\\[a-zA-Z]+)\s*|(\\.|\d+(?:(?:,|\{,\})\d{3})*(?:\.\d+)?|\s+|.)", re.DOTALL)
_SPACE = re.compile(r"\s*")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)


class Scanner:
    """A position in a formula's source."""

    def __init__(self, source: str) -> None:
        self._source, self._at = source, 0

    def peek(self) -> str:
        """The next token, which is empty at the end."""
        match = _TOKEN.match(self._source, self._at)
        return match[1] or match[2] if match else ""

    def take(self) -> str:
        token = self.peek()
        if not self.match(_TOKEN):
            raise CannotTypesetError
        return token

    def expect(self, token: str) -> None:
        if self.take() != token:
            raise CannotTypesetError

    def match(self, pattern: re.Pattern[str]) -> str:
        """Take the text that `pattern` matches here, if it does."""
        start = self._at
        if match := pattern.match(self._source, start):
            self._at = match.end()
        return self._source[start : self._at]

    def skip_space(self) -> None:
        self.match(_SPACE)

    def literal(self) -> str:
        """The source between the braces that come next."""
        self.skip_space()
        self.expect("{")
        start, depth = self._at, 1
        for brace in _BRACE.finditer(self._source, start):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                self._at = brace.end()
                return self._source[start : brace.start()]
        raise CannotTypesetError
