"""Translates llama.cpp's GBNF into Lark.

llguidance's own translation joins characters into greedy lexemes, which loses sentences: after
`[a-z]+` it can never match `"s"`. Here each character is a lexeme, so the language stays the same.
"""

import re
from collections.abc import Callable
from typing import NoReturn

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.engine.grammars.lark import NOTHING, LarkRules, escaped, literal

_CHARACTER = r"""\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\[-tnr\\"\[\]]|[^\\]"""
_LITERAL = re.compile(rf'"((?:(?!")(?:{_CHARACTER}))*+)"')
_CLASS = re.compile(rf"\[(\^?+)((?:(?!\])(?:{_CHARACTER}))*+)\]")
_RANGE = re.compile(rf"({_CHARACTER})(?:-({_CHARACTER}))?")
_TOKEN = re.compile(r"(!?)(<\[([0-9]{1,9})\]>|<[^>]*>)")
_NAME = re.compile(r"[-\w]+", re.ASCII)
_REPEAT = re.compile(r"[*+?]|\{\s*([0-9]{1,9})\s*(,\s*([0-9]{1,9})?\s*)?\}")
_SPACE = re.compile(r"(?:[ \t]|#[^\r\n]*)*+")
_SPACE_AND_LINES = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")
_NAMED_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_DEEPEST = 100
_LAST_CHARACTER = 0x10FFFF


def add_gbnf(rules: LarkRules, text: str, tokenize: Callable[[str], list[int]]) -> str:
    """Add a grammar's rules, and return the name of its root."""
    return _GbnfReader(rules, text, tokenize).read()


class _GbnfReader:
    def __init__(self, rules: LarkRules, text: str, tokenize: Callable[[str], list[int]]) -> None:
        self._rules, self._text, self._tokenize = rules, text, tokenize
        self._at = self._depth = 0
        self._names: dict[str, str] = {}

    def read(self) -> str:
        bodies = {}
        while self._skip(lines=True) < len(self._text):
            name = self._match(_NAME) or self._fail("a rule's name is expected")
            self._skip()
            if not self._match_text("::="):
                self._fail("::= is expected")
            self._skip(lines=True)
            bodies[name[0]] = self._alternatives()
            if self._text[self._at : self._at + 1] not in "\r\n":
                self._fail("this cannot be read")
        root = self._rule("root")
        if missing := next((name for name in self._names if name not in bodies), None):
            raise gbnf_error(f"it has no rule named {one_line(missing, 60)}")
        for written, body in bodies.items():
            self._rules.define(self._rule(written), body)
        return root

    def _alternatives(self) -> str:
        sequences = [self._sequence()]
        while self._match_text("|"):
            self._skip(lines=True)
            sequences.append(self._sequence())
        return " | ".join(sequences)

    def _sequence(self) -> str:
        items: list[str] = []
        while True:
            if items and (repeat := self._match(_REPEAT)):
                items[-1] = self._repeated(items[-1], repeat)
            elif (item := self._item()) is not None:
                items.append(item)
            else:
                return " ".join(filter(None, items)) or NOTHING
            self._skip(lines=self._depth > 0)

    def _item(self) -> str | None:
        if found := self._match(_LITERAL):
            codes = map(self._code, re.findall(_CHARACTER, found[1]))
            return " ".join(literal(chr(code)) for code in codes)
        if found := self._match(_CLASS):
            return self._character_class(found[1], found[2])
        if found := self._match(_TOKEN):
            tokens = [int(found[3])] if found[3] else self._tokenize(found[2])
            if len(tokens) != 1:
                self._fail(f"{one_line(found[2], 40)} is not one token of this model")
            return f"<[{'^' * len(found[1])}{tokens[0]}]>"
        if found := self._match(_NAME):
            return self._rule(found[0])
        if self._match_text("."):
            return "/(?s:.)/"
        return self._group() if self._match_text("(") else None

    def _group(self) -> str:
        self._depth += 1
        if self._depth > _DEEPEST:
            self._fail(f"brackets are nested more than {_DEEPEST} deep")
        self._skip(lines=True)
        body = self._alternatives()
        if not self._match_text(")"):
            self._fail(") is expected")
        self._depth -= 1
        return self._rules.add(body)

    def _repeated(self, item: str, repeat: re.Match[str]) -> str:
        least, open_ended, most = repeat.groups()
        if most and int(most) < int(least):
            self._fail(f"{{{least},{most}}} has its larger number first")
        most = most if open_ended else least
        if not item or (most and not int(most)):
            return ""
        count = f"{{{least},{most or ''}}}" if least else repeat[0]
        return self._rules.add(item) + count

    def _character_class(self, negation: str, members: str) -> str:
        ranges = []
        for first, last in _RANGE.findall(members):
            low, high = self._code(first, 0xE000), self._code(last or first, 0xD7FF)
            if low <= high:
                ranges.append(f"{escaped(chr(low))}-{escaped(chr(high))}")
        return f"/[{negation}{''.join(ranges)}]/" if ranges else ""

    def _code(self, written: str, for_surrogate: int = 0xFFFD) -> int:
        if len(written) > 2:
            code = min(int(written[2:], 16), _LAST_CHARACTER)
        else:
            code = ord(_NAMED_ESCAPES.get(written[1:], written[-1]))
        return for_surrogate if 0xD800 <= code <= 0xDFFF else code

    def _rule(self, written: str) -> str:
        if written not in self._names:
            self._names[written] = self._rules.name()
        return self._names[written]

    def _skip(self, *, lines: bool = False) -> int:
        self._match(_SPACE_AND_LINES if lines else _SPACE)
        return self._at

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _match_text(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _fail(self, problem: str) -> NoReturn:
        line = self._text.count("\n", 0, self._at) + 1
        rest = one_line(self._text[self._at :].partition("\n")[0], 30)
        raise gbnf_error(f"{problem} on line {line}" + (f", at {rest}" if rest else ""))


def gbnf_error(problem: str) -> TermchatError:
    return TermchatError(
        "setting", f"The grammar is not valid: {problem}. A grammar is GBNF with a rule named root."
    )
