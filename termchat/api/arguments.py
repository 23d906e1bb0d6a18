"""Checks the values that a program passes, and converts them to the runtime's own."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.parameters import Value
from termchat.core.sampling import SAMPLING
from termchat.core.text import valid_unicode
from termchat.media.web import WebAddress, path_or_address

Files = str | PathLike[str] | Iterable[str | PathLike[str]]


def paths(files: Files) -> list[Path | WebAddress]:
    return list(map(path_or_address, [files] if isinstance(files, str | PathLike) else files))


def parse_sampling(given: Mapping[str, object]) -> dict[str, Value]:
    return SAMPLING.parse(with_schema_as_text(given))


def with_schema_as_text(given: Mapping[str, object]) -> Mapping[str, object]:
    """Turn a `schema` that is a dict, a pydantic model or any other type into JSON."""
    schema: Any = given.get("schema")
    if isinstance(schema, str | None):
        return given
    try:
        if hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
        elif not isinstance(schema, Mapping):
            schema = _schema_of(schema)
        return {**given, "schema": json.dumps(dict(schema), ensure_ascii=False)}
    except (TypeError, NameError, ValueError) as error:
        problem = str(error).partition(" - ")[0]  # msgspec goes on with advice for its own users
        way_out = "Give a dict, JSON text, or a class with annotations."
        raise TermchatError("setting", f"schema cannot be used: {problem}. {way_out}") from error


def _schema_of(kind: Any) -> dict[str, Any]:
    """Write a class out at the top, where msgspec has a reference, which some servers refuse."""
    schema = msgspec.json.schema(kind)
    if reference := schema.pop("$ref", None):
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema


def parse_messages(given: Iterable[Mapping[str, object]]) -> tuple[str | None, list[Message]]:
    """Return the system prompt that leads a list of roles and contents, and the other messages."""
    system, messages = None, []
    for number, each in enumerate(given, 1):
        match each:
            case {"role": "system", "content": str(text)} if number == 1:
                system = valid_unicode(text)
            case {"role": "user", "content": str(text)}:
                messages.append(Message.of("user", valid_unicode(text)))
            case {"role": "assistant", "content": str(text)}:
                messages.append(Message.of("assistant", valid_unicode(text)))
            case _:
                raise TermchatError(
                    "setting",
                    f"Message {number} needs text as its content, and the role user or assistant. "
                    "Only the first may have the role system.",
                )
    return system, messages
