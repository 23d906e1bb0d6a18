"""Reads the fields of a request's JSON, refusing any of the wrong type."""

import base64
import json
from collections.abc import Mapping
from typing import Any, TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.parameters import Value
from termchat.core.sampling import MAX_SEED, SAMPLING
from termchat.core.text import valid_unicode
from termchat.media.intake import is_image, take
from termchat.server.errors import RefusalError, unsupported

ANY_OBJECT = '{"type": "object"}'
_T = TypeVar("_T")


class Fields:
    """A JSON object. Null counts as absent, as clients write it for what they leave unset."""

    def __init__(self, raw: object, where: str = "") -> None:
        if not isinstance(raw, dict):
            raise RefusalError(400, f"{where.rstrip('.') or 'The body'} must be a JSON object.")
        self.raw: Mapping[str, Any] = raw
        self.where = where

    @classmethod
    def parse(cls, body: bytes) -> "Fields":
        try:
            return cls(json.loads(body))
        except (ValueError, RecursionError) as error:
            problem = f"The body is not valid JSON: {error}."
            raise RefusalError(400, problem, "invalid_json") from error

    def text(self, key: str) -> str:
        return valid_unicode(self._typed(key, str, "a string") or "")

    def flag(self, key: str) -> bool | None:
        return self._typed(key, bool, "true or false")

    def child(self, key: str) -> "Fields":
        return Fields(self._typed(key, dict, "an object") or {}, f"{self.where}{key}.")

    def children(self, key: str) -> list["Fields"]:
        items = self._typed(key, list, "a list") or []
        return [Fields(item, f"{self.where}{key}[{n}].") for n, item in enumerate(items)]

    def images(self, key: str) -> tuple[Attachment, ...]:
        items = self._typed(key, list, "a list") or []
        return tuple(decode_image(item, f"{self.where}{key}[{n}]") for n, item in enumerate(items))

    def refuse(self, *keys: str) -> None:
        """Fields that would change the reply, and so must not be ignored."""
        for key in keys:
            if self.raw.get(key):
                raise unsupported(self.where + key)

    def sampling(self, **aliases: str) -> dict[str, Value]:
        """The sampling table's parameters, under either of their names or an alias."""
        names = {key: row.name for row in SAMPLING.values() for key in (row.name, row.http) if key}
        return {
            name: self.parameter(key, name)
            for key, name in (names | aliases).items()
            if self.raw.get(key) is not None
        }

    def parameter(self, key: str, name: str) -> Value:
        row = SAMPLING[name]
        try:
            return row.parse(_as_in_the_table(name, self.raw.get(key)))
        except TermchatError as error:
            raise RefusalError(400, error.message.replace(name, self.where + key, 1)) from error

    def _typed(self, key: str, kind: type[_T], expected: str) -> _T | None:
        value = self.raw.get(key)
        if value is None or isinstance(value, kind):
            return value
        raise RefusalError(400, f"{self.where}{key} must be {expected}.")


def decode_image(encoded: object, name: str) -> Attachment:
    """From base64, bare or in a data URL. No other kind of address is ever followed."""
    text = encoded if isinstance(encoded, str) else "?"
    if text[:5].lower() == "data:":
        text = text.partition(";base64,")[2]
    try:
        text = "".join(text.split())
        data = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        problem = f"{name} is not valid base64. Send the image itself: no URL or path is read."
        raise TermchatError("attachment", problem) from None
    if not is_image(data):
        raise TermchatError("attachment", f"{name} is not an image. Send one, in base64.")
    return take(data, name)[0]


def _as_in_the_table(name: str, value: object) -> object:
    match name, value:
        case "mirostat", bool(on):
            return int(on)
        case "schema", dict():
            return json.dumps(value)
        case "max_tokens", -2:  # "until the context is full"
            return -1
        case "seed", int(seed) if not -1 <= seed <= MAX_SEED:  # clients send 64 bits
            return -1 if seed == MAX_SEED + 1 else seed % (MAX_SEED + 1)
    return value
