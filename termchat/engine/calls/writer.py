"""Writes calls as a model would, for a template that cannot."""

import json
from collections.abc import Sequence
from typing import Any

from termchat.engine.calls.dialects import GEMMA_QUOTE, CallDialect, CallForm, fill_slots
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.grammars.schemas import type_of


def write_calls(dialect: CallDialect, calls: Sequence[WrittenCall]) -> str:
    form = dialect.forms[0]
    texts = [fill_slots(form.head, name=c.name) + _arguments(form, c.arguments) for c in calls]
    texts = [text + form.tail for text in texts]
    blocks = texts if form.between is None else [form.between.join(texts)]
    return "\n".join(form.opener + fill_slots(form.lead) + block + form.closer for block in blocks)


def tagged_key(form: CallForm, key: str, kind: str) -> str:
    stated = "number" if kind == "integer" else kind
    return fill_slots(form.key, key=key, type=stated, string=str(kind == "string").lower())


def notation(shape: str, value: Any) -> str:
    """Write a value as it stands among the arguments of a call of this shape."""
    if shape == "tagged" and isinstance(value, str):
        return value
    if shape == "gemma" and isinstance(value, str):
        return GEMMA_QUOTE + value + GEMMA_QUOTE
    comma = "," if shape == "gemma" else ", "
    if shape in ("gemma", "python") and isinstance(value, list):
        return f"[{comma.join(notation(shape, each) for each in value)}]"
    if shape in ("gemma", "python") and isinstance(value, dict):
        members = (member_key(shape, key) + notation(shape, each) for key, each in value.items())
        return f"{{{comma.join(members)}}}"
    if shape == "python" and (value is None or isinstance(value, bool)):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)


def member_key(shape: str, key: str) -> str:
    return f"{key}:" if shape == "gemma" else f"{json.dumps(key, ensure_ascii=False)}: "


def _arguments(form: CallForm, arguments: dict[str, Any]) -> str:
    if form.shape == "tagged":
        return "".join(
            tagged_key(form, key, type_of(value)) + notation("tagged", value) + form.value_end
            for key, value in arguments.items()
        )
    if form.shape == "python":
        return ", ".join(f"{key}={notation('python', value)}" for key, value in arguments.items())
    text = notation(form.shape, arguments)
    return text[1:-1] if form.shape == "gemma" else text
