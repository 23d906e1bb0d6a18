"""Parses a complete block of calls."""

import functools
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from termchat.engine.calls.dialects import FREE_SLOTS, GEMMA_QUOTE, CallForm, expand_slots
from termchat.engine.grammars.schemas import Schema, properties_of, type_of, variants

_JSON = json.JSONDecoder(parse_constant=int)  # `int` refuses NaN
_SLOTS = {
    "name": r"(?P<name>[-\w.]++)",
    "key": r"(?P<key>[^\n]*?)",
    "string": "(?P<type>true|false)",
    "type": "(?P<type>[a-z]+)",
}
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_QUOTE = re.escape(GEMMA_QUOTE)
_GEMMA_STRING = re.compile(rf"\s*{_QUOTE}(.*?){_QUOTE}", re.DOTALL)
_PYTHON_STRING = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\]|\\.)*+)')""", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED = dict(zip("nrtbf\\/'\"", "\n\r\t\b\f\\/'\"", strict=True))
_SCALAR = re.compile(r"\s*([-+.\w]+)")
_GEMMA_KEY = re.compile(r"\s*([^{}\[\],:]+):")
_PYTHON_KEY = re.compile(r"\s*([^()\[\],=]+)=")


class WrittenCall(NamedTuple):
    """A call under the name that the model knows the tool by."""

    name: str
    arguments: dict[str, Any]


def read_block(form: CallForm, text: str, tools: Mapping[str, Schema]) -> list[WrittenCall] | None:
    """Parse `text`, or return None unless it is exactly one block. White space may vary."""
    try:
        calls = _BlockReader(form, text, tools).block()
        json.dumps(calls, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return calls


def value_pattern(form: CallForm) -> str:
    """Return a lazy pattern for a tagged value and its end, which the grammar agrees with.

    Where the end has a line of its own, it is also accepted after a value of one line.
    """
    end = re.escape(form.value_end.lstrip("\n"))
    if form.value_end.startswith("\n"):
        return rf"(?:([^\n]*?)|(.*?)\n){end}"
    return rf"(.*?){re.escape(form.value_end.rstrip())}"


@functools.lru_cache(maxsize=512)
def _pattern(text: str) -> re.Pattern[str]:
    def loose(fixed: str) -> str:
        pieces = re.split(r"\s+|(?=<)", fixed)
        return r"\s*".join(map(re.escape, pieces))

    return re.compile(
        r"\s*" + expand_slots(text, loose, lambda slot: FREE_SLOTS[slot][0], **_SLOTS)
    )


class _BlockReader:
    """Parses one block, and raises `ValueError` where the text departs from the form."""

    def __init__(self, form: CallForm, text: str, tools: Mapping[str, Schema]) -> None:
        self._form, self._text, self._tools = form, text, tools
        self._at = 0

    def block(self) -> list[WrittenCall]:
        form, calls = self._form, list[WrittenCall]()
        self._expect(form.opener + form.lead)
        closing = re.compile(_pattern(form.closer).pattern + r"\Z")
        while not (closing.match(self._text, self._at) and (calls or form.between is not None)):
            if calls and form.between is None:
                raise ValueError
            self._expect(form.between or "" if calls else "")
            calls.append(self._call())
        return calls

    def _call(self) -> WrittenCall:
        form = self._form
        if form.shape == "object":
            match self._json():
                case {"name": str(name)} as call:
                    arguments = call.get("arguments", call.get("parameters", {}))
                case _:
                    raise ValueError
        else:
            name = self._expect(form.head)["name"]
            if form.shape == "json":
                arguments = self._json()
            elif form.shape == "tagged":
                arguments = self._tagged(self._tools.get(name, {}))
            else:
                key = _GEMMA_KEY if form.shape == "gemma" else _PYTHON_KEY
                return WrittenCall(name, dict(self._members(form.tail, key)))
            self._expect(form.tail)
        if not isinstance(arguments, dict):
            raise ValueError
        return WrittenCall(name, arguments)

    def _json(self) -> Any:
        self._expect("")
        value, self._at = _JSON.raw_decode(self._text, self._at)
        return value

    def _tagged(self, schema: Schema) -> dict[str, Any]:
        form, arguments = self._form, {}
        listed = [properties_of(each) for each in variants(schema, schema)]
        while key := self._match(_pattern(form.key.removesuffix("\n"))):
            self._at += form.key.endswith("\n") and self._text.startswith("\n", self._at)
            own = {"anyOf": [each[key["key"]] for each in listed if key["key"] in each]}
            kinds = {each.get("type") for each in variants(own, schema)}
            if stated := key.groupdict().get("type"):
                kinds = {"string" if stated in ("true", "string") else "other"}
            arguments[key["key"]] = self._tagged_value(kinds)
        return arguments

    def _tagged_value(self, kinds: set[str | None]) -> Any:
        start, value = self._at, re.compile(value_pattern(self._form), re.DOTALL)
        if not kinds & {"string", None}:
            with suppress(ValueError):  # JSON first, since its strings may hold the value's end
                whole = self._json()
                self._expect(self._form.value_end.rstrip())
                return whole
            self._at = start
        if not (found := self._match(value)):
            raise ValueError
        return _cast(found[found.lastindex or 0], kinds)

    def _members(self, end: str, key: re.Pattern[str] | None) -> list[tuple[str, Any]]:
        """Parse the items of a list, or with `key` those of an object, up to `end`."""
        members: list[tuple[str, Any]] = []
        while not self._match(_pattern(end)):
            self._expect("," if members else "")
            name = self._string() if key else ""
            if key and name is not None:
                self._expect(":")
            elif key and (found := self._match(key)):
                name = found[1].strip()
            if name is None:
                raise ValueError
            members.append((name, self._literal()))
        return members

    def _literal(self) -> Any:
        """Parse a value in Gemma's notation or in Python's."""
        if (text := self._string()) is not None:
            return text
        if self._match(_pattern("[")):
            return [value for _, value in self._members("]", None)]
        if self._match(_pattern("{")):
            return dict(self._members("}", _GEMMA_KEY))
        if not (word := self._match(_SCALAR)):
            raise ValueError
        return _WORDS[word[1]] if word[1] in _WORDS else _JSON.decode(word[1])

    def _string(self) -> str | None:
        if self._form.shape == "gemma":
            return found[1] if (found := self._match(_GEMMA_STRING)) else None
        found = self._match(_PYTHON_STRING)
        return _ESCAPE.sub(_unescaped, found[1] or found[2] or "") if found else None

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _expect(self, text: str) -> re.Match[str]:
        if found := self._match(_pattern(text)):
            return found
        raise ValueError


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, escape[0])


def _cast(text: str, kinds: set[str | None]) -> Any:
    """Convert a tagged value, which is bare text, to a type that its schema allows."""
    try:
        value = _WORDS[text.strip()] if text.strip() in _WORDS else _JSON.decode(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    kind = type_of(value)
    fits = None in kinds or kind in kinds or (kind == "integer" and "number" in kinds)
    return value if kind != "string" and (fits or "string" not in kinds) else text
