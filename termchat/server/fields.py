"""Turns a request's JSON into typed values, or into a refusal that names the field."""

import base64
import json
import re
from typing import Any, TypeVar

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.parameters import Value
from termchat.core.sampling import MAX_SEED, SAMPLING
from termchat.core.thinking_dialects import EFFORTS
from termchat.media.attachments import load_attachment
from termchat.media.signatures import is_image
from termchat.server.errors import RefusalError, unsupported

Body = dict[str, Any]
"""A JSON object. Clients write null for what they leave unset, so every field allows it."""
ANY_OBJECT = '{"type": "object"}'
_T = TypeVar("_T")
_MISMATCH = re.compile(r"Expected `(.+?)`.* - at `\$\.(.+)`")
_TYPES = {"str": "a string", "bool": "true or false", "array": "a list", "object": "a JSON object"}


class OutputFormat(msgspec.Struct):
    """The form that a client wants its reply in. Only a chat completion nests the schema."""

    type: str | None = None
    json_schema: Body | None = None
    schema: Any = None

    def constraint(self, field: str) -> dict[str, Value]:
        if self.type in (None, "", "text"):
            return {}
        if self.type not in ("json_object", "json_schema"):
            raise RefusalError(400, f"{field}.type must be text, json_object or json_schema.")
        inner = (self.json_schema or {}).get("schema")
        field += ".json_schema.schema" if inner else ".schema"
        return {"schema": parse_parameter("schema", inner or self.schema or ANY_OBJECT, field)}


def parse_body(data: bytes) -> Body:
    try:  # msgspec's own parser refuses a BOM, and the half of an emoji that a cut text ends in
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RefusalError(400, f"The body is not valid JSON: {error}.", "invalid_json") from error
    if not isinstance(body, dict):
        raise RefusalError(400, "The body must be a JSON object.")
    return body


def validate(body: Body, shape: type[_T]) -> _T:
    try:
        return msgspec.convert(body, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        if not (found := _MISMATCH.fullmatch(str(error))):
            raise RefusalError(400, f"The body cannot be read: {error}.") from error
        types = [_TYPES.get(name, name) for name in found[1].split(" | ") if name != "null"]
        raise RefusalError(400, f"{found[2]} must be {' or '.join(types)}.") from error


def refuse_unsupported(body: Body, *keys: str) -> None:
    """Refuse any of these fields, which would change the reply and so must not be ignored."""
    for key in keys:
        if body.get(key):
            raise unsupported(key)


def parse_sampling(body: Body, where: str = "", **aliases: str) -> dict[str, Value]:
    """Parse the sampling table's parameters, under either of their names or an alias."""
    names = {key: row.name for row in SAMPLING.values() for key in (row.name, row.http) if key}
    return {
        name: parse_parameter(name, body[key], where + key)
        for key, name in (names | aliases).items()
        if body.get(key) is not None
    }


def parse_parameter(name: str, value: object, field: str) -> Value:
    """Parse a value for the parameter `name`, which the client sent as `field`."""
    match name, value:
        case "mirostat", bool(on):
            value = int(on)
        case "schema", dict():
            value = json.dumps(value)
        case "max_tokens", -2:  # "until the context is full"
            value = -1
        case "top_k", -1:
            value = 0
        case "reasoning_effort", str(word) if word not in EFFORTS:  # `none` switches thinking off
            value = {"minimal": "low", "xhigh": "max"}.get(word, "auto")
        case "seed", int(seed) if not -1 <= seed <= MAX_SEED:  # clients send 64 bits
            value = -1 if seed == MAX_SEED + 1 else seed % (MAX_SEED + 1)
    try:
        return SAMPLING[name].parse(value)
    except TermchatError as error:
        raise RefusalError(400, error.message.replace(name, field, 1)) from error


def decode_image(encoded: str, name: str) -> Attachment:
    """Decode base64, bare or in a data URL. No other kind of address is ever followed."""
    if encoded[:5].lower() == "data:":
        encoded = encoded.partition(";base64,")[2]
    try:
        encoded = "".join(encoded.split())
        data = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        problem = f"{name} is not valid base64. Send the image itself: no URL or path is read."
        raise TermchatError("attachment", problem) from None
    if not is_image(data):
        raise TermchatError("attachment", f"{name} is not an image. Send one, in base64.")
    return load_attachment(data, name)[0]
