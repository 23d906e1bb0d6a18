"""Reads TOML as people's editors save it."""

import re
from pathlib import Path
from typing import Any

import tomli

from termchat.core.errors import ErrorKind, TermchatError
from termchat.core.text import one_line, unix_newlines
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


def read_toml(path: Path, kind: ErrorKind) -> dict[str, Any]:
    limit = MAX_SESSION_BYTES if kind == "session" else MAX_SETTINGS_BYTES
    return parse_toml(read_file(path, kind, limit), path, kind)


def read_entry(path: Path, kind: ErrorKind) -> Entry:
    """A file's top table."""
    return Entry(read_toml(path, kind), kind, str(path))


def parse_toml(data: bytes, path: Path, kind: ErrorKind) -> dict[str, Any]:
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
    return table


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
