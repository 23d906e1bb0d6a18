"""Loads TOML as people's editors save it, and writes it so that it loads back exactly."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli
import tomli_w

from termchat.core.errors import ErrorKind, TermchatError
from termchat.core.text import one_line, unix_newlines, valid_unicode
from termchat.media.decoding import decode
from termchat.media.files import read_file
from termchat.store.entry import Entry

MAX_SESSION_BYTES = 200 * 10**6
MAX_SETTINGS_BYTES = 10 * 10**6
MAX_DEPTH = 32
_INTEGER_BITS = 64
_HINTS = (
    (re.compile("^```"), "Remove the Markdown fence around the file."),
    (re.compile('^[^"]*[\xa0\u200b\u3000]'), "Retype the spaces: one is not a plain space."),
    (re.compile("=\\s*[“”‘’„]"), 'Use straight quotes (").'),
    (re.compile(r'"(?:[A-Za-z]:)?\\[A-Za-z]'), "Put a Windows path in single quotes."),
    (re.compile(r"=\s*(?i:true|false)\s*$"), "Write true and false in lower case, once per key."),
    (re.compile(r"=\s*-?\d+,\d+\s*$"), "Write a number with a decimal point."),
    (re.compile(r"=\s*[^\W\d][^\"']*$"), "Put text in quotes."),
)


def load_entry(path: Path, kind: ErrorKind) -> Entry:
    limit = MAX_SESSION_BYTES if kind == "session" else MAX_SETTINGS_BYTES
    return parse_toml(read_file(path, kind, limit), path, kind)


def parse_toml(data: bytes, path: Path, kind: ErrorKind) -> Entry:
    """Return the top table of the file."""
    text = unix_newlines(decode(data).text)  # a carriage return that is meant is written as \r
    try:
        table = tomli.loads(text)
        _check_limits(table)
    except tomli.TOMLDecodeError as error:
        line = text[text.rfind("\n", 0, error.pos) + 1 : error.pos + 200].partition("\n")[0]
        hint = next((hint for pattern, hint in _HINTS if pattern.search(line[:400])), "Fix it.")
        where = f"line {error.lineno} ({one_line(line, 60)})" if line else f"line {error.lineno}"
        problem = f"this is not valid TOML: {one_line(error.msg)}. {hint}"
        raise TermchatError(kind, f"{path}, {where}: {problem}") from None
    except RecursionError:
        problem = f"is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
        raise TermchatError(kind, f"{path} {problem}") from None
    except (ValueError, OverflowError):
        raise TermchatError(kind, f"{path} holds a number that is too long. Shorten it.") from None
    return Entry(table, kind, str(path))


def to_toml(table: Mapping[str, Any], name: str = "") -> bytes:
    """Write the keys whose value is not None, under the header `name` if there is one."""
    table = {key: value for key, value in table.items() if value is not None}
    # tomli-w drops the CR of a CRLF in multi-line text, and keeps it in text on one line.
    multiline = r"\r\n" not in repr(table).replace("\\\\", "")
    text = tomli_w.dumps({name: table} if name else table, multiline_strings=multiline)
    return valid_unicode(text).encode()


def _check_limits(table: dict[str, Any]) -> None:
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        parents, level = level, []
        for parent in parents:
            for child in parent.values() if type(parent) is dict else parent:
                if type(child) is dict or type(child) is list:
                    level.append(child)
                elif type(child) is int and child.bit_length() > _INTEGER_BITS:
                    raise OverflowError
    if level:
        raise RecursionError
