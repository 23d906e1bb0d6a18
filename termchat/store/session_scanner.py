"""A short cut through the messages that are exactly as termchat writes them.

One regular expression reads such a message several times as fast as TOML parsing and validation,
which is most of the time to open a long conversation. Anything else takes the ordinary way.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Any, cast, get_args

from termchat.core.conversation import FinishReason, Message, Role, Timings, Usage
from termchat.core.errors import TermchatError
from termchat.store.toml_file import parse_toml

_START = "\n[[messages]]\n"
_CONTROLS = bytes([*range(9), *range(11, 32), 127])
_ESCAPE = re.compile(r"\\(.)")
_UNESCAPED = {"n": "\n", "r": "\r", '"': '"', "\\": "\\"}
_WHOLE = r"(0|[1-9][0-9]{0,14})"
_REAL = r"((?:0|[1-9][0-9]{0,14})\.[0-9]{1,15})"
_STRING = "({})".format(
    "|".join(
        (
            r'"""\n[^"\\]*(?:(?:\\["\\nr]|"(?!""))[^"\\]*)*"""',
            r'"[^"\\\n]*(?:\\["\\nr][^"\\\n]*)*"',
            r"'''\n[^']*(?:'(?!'')[^']*)*'''",
            r"'[^'\n]*'",
        )
    )
)
_MESSAGE = re.compile(
    rf"{re.escape(_START)}id = (?!0){_WHOLE}\nparent = {_WHOLE}\n"
    r"(?:created = ([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{6})?Z)\n)?"
    rf'role = "({"|".join(get_args(Role))})"\n'
    rf"(?:thinking = {_STRING}\n)?text = {_STRING}\n"
    rf'(?:finish = "({"|".join(get_args(FinishReason))})"\n)?'
    rf"(?:model = {_STRING}\n)?(?:seed = {_WHOLE}\n)?"
    rf"(?:usage = {{ prompt_tokens = {_WHOLE}, cached_tokens = {_WHOLE}, "
    rf"completion_tokens = {_WHOLE} }}\n)?"
    rf"(?:timings = {{ load_s = {_REAL}, first_token_s = {_REAL}, tokens_per_s = {_REAL} }}\n)?"
    rf"(?={re.escape(_START)}|\Z)"
)


def scan(data: bytes, path: Path) -> dict[str, Any] | None:
    """What `parse_toml` gives, but with some messages already read. None if in any doubt."""
    if len(data.translate(None, _CONTROLS)) < len(data):
        return None
    try:
        return _scan(data.decode(), path)
    except (ValueError, TermchatError):  # as when a piece ends inside a string
        return None


def _scan(text: str, path: Path) -> dict[str, Any] | None:
    position = text.index(_START)
    top = parse_toml(text[:position].encode(), path, "session")
    if "messages" in top:
        return None
    messages = top["messages"] = []
    while position < len(text):
        if match := _MESSAGE.match(text, position):
            messages.append(_message(match))
            position = match.end()
            continue
        end = text.find(_START, position + 1)
        end = len(text) if end < 0 else end
        piece = parse_toml(text[position:end].encode(), path, "session")
        if len(piece) > 1:
            return None
        messages += piece["messages"]
        position = end
    return top


def _message(match: re.Match[str]) -> Message:
    number, parent, created, role, thinking, text, finish, model, seed, *figures = match.groups()
    return Message(
        int(number),
        int(parent),
        cast(Role, role),
        _unquoted(text),
        created=datetime.fromisoformat(created) if created else None,
        thinking=_unquoted(thinking) if thinking else "",
        finish=cast("FinishReason | None", finish),
        model=_unquoted(model) if model else "",
        seed=int(seed) if seed else None,
        usage=Usage(*map(int, figures[:3])) if figures[0] else None,
        timings=Timings(*map(float, figures[3:])) if figures[3] else None,
    )


def _unquoted(string: str) -> str:
    text = string[4:-3] if string.startswith(('"""', "'''")) else string[1:-1]
    if string[0] == '"' and "\\" in text:
        return _ESCAPE.sub(lambda match: _UNESCAPED[match[1]], text)
    return text
