"""Puts together a grammar in llguidance's dialect of Lark."""

import json
from collections.abc import Iterable

_LARGEST = 2**23
NOTHING = '""'
ANY_TEXT = "(?s:.*)"
# Left to itself, llguidance looks for the end of all forced text, and some grammars have none.
_OPTIONS = '%llguidance {"no_forcing": true}'


class LarkRules:
    """Collects rules under names of its own making, so that no foreign name reaches the text.

    Raises `OverflowError` once they are far larger than anything that could be compiled.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._count = self._size = 0

    def name(self) -> str:
        """Reserve a name, for a rule that is referred to before it can be defined."""
        self._count += 1
        return f"r{self._count}"

    def define(self, name: str, body: str) -> None:
        self._size += len(body)
        if self._size > _LARGEST:
            raise OverflowError
        self._lines.append(f"{name}: {body or NOTHING}")

    def add(self, body: str, options: str = "") -> str:
        if (body, options) not in self._names:
            self._names[body, options] = name = self.name()
            self.define(name + options, body)
        return self._names[body, options]

    def either(self, bodies: Iterable[str]) -> str:
        return self.add(" | ".join(body or NOTHING for body in dict.fromkeys(bodies)))

    def terminal(self, body: str) -> str:
        """Add one lexeme, in which patterns can be combined with `&` and `~`."""
        name = self.name().upper()
        self.define(name, body)
        return name

    def grammar(self, start: str) -> str:
        return "\n".join([_OPTIONS, f"start: {start}", *self._lines])


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f") if text else ""


def escaped(text: str) -> str:
    """Return a pattern that matches exactly this text."""
    return "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)
