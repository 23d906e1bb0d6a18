"""Reads JSON from a server, in which anything may be missing or of another type."""

import json
import math

from termchat.core.text import valid_unicode


class Json:
    """A JSON value that reads as empty wherever it is not what was expected.

    A msgspec struct would refuse a whole chunk, with its text, for one odd figure in it.
    """

    def __init__(self, value: object = None) -> None:
        self.value = value

    @classmethod
    def parse(cls, data: str | bytes) -> "Json":
        try:
            return cls(json.loads(data))
        except (ValueError, RecursionError):
            return cls()

    def __getitem__(self, key: str) -> "Json":
        return Json(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def items(self) -> list["Json"]:
        return list(map(Json, self.value)) if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        return valid_unicode(self.value) if isinstance(self.value, str) else ""

    @property
    def number(self) -> float | None:
        value = self.value
        return float(value) if isinstance(value, int | float) and abs(value) < 2**53 else None

    @property
    def count(self) -> int:
        return max(0, math.floor(self.number or 0))
