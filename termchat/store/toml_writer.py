"""Writes TOML values so that a person can read them and any text comes back exactly.

tomli-w turns CRLF into LF, escapes every quote in prose, and walks text a character at a time.
"""

import re
from collections.abc import Mapping
from datetime import date, time
from typing import Any

from termchat.core.text import valid_unicode

_CONTROL = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff"
_HAS_CONTROL = re.compile(f"[{_CONTROL}]")
_ON_ONE_LINE = re.compile(rf'[{_CONTROL}\n"\\]')
_ON_MANY_LINES = re.compile(rf'[{_CONTROL}\\]|"(?=""|\Z)')
_ESCAPES = {"\r": r"\r", "\n": r"\n", '"': r"\"", "\\": r"\\"}
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def toml_lines(table: Mapping[str, Any]) -> str:
    """A line for each key whose value is not None. Nested tables are written inline."""
    return "".join(
        f"{_key(key)} = {_text(value) if isinstance(value, str) else _inline(value)}\n"
        for key, value in table.items()
        if value is not None
    )


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _quoted(key)


def _inline(value: object) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {_inline(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    raise TypeError(f"TOML cannot hold {type(value).__name__}")


def _text(text: str) -> str:
    text = valid_unicode(text)
    literal = not _HAS_CONTROL.search(text)
    if "\n" not in text:
        spares_escapes = '"' in text or "\\" in text
        return f"'{text}'" if spares_escapes and literal and "'" not in text else _quoted(text)
    spares_escapes = "\\" in text or '"""' in text
    if spares_escapes and literal and "'''" not in text and not text.endswith("'"):
        return f"'''\n{text}'''"
    return f'"""\n{_ON_MANY_LINES.sub(_escape, text)}"""'


def _quoted(text: str) -> str:
    return f'"{_ON_ONE_LINE.sub(_escape, valid_unicode(text))}"'


def _escape(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04X}"
