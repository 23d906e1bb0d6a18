"""Reads typed values from a TOML table, in any spelling whose meaning is clear."""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar

from termchat.core.errors import ErrorKind, TermchatError
from termchat.core.parameters import Table, Value, parse_truth
from termchat.core.text import did_you_mean, normal_key, one_line
from termchat.store.dates import parse_date

_Choice = TypeVar("_Choice", bound=str)
_MAX_INTEGER = 2**63 - 1
_normal = lru_cache(maxsize=1024)(normal_key)


class Entry:
    """One table. Ask for keys in their normal form (`top_p`); an absent key gives None or ""."""

    __slots__ = ("_kind", "_values", "raw", "where")

    def __init__(self, raw: Mapping[str, Any], kind: ErrorKind, where: str) -> None:
        self.raw = raw
        """The table with its keys as typed."""
        self.where = where
        self._kind: ErrorKind = kind
        self._values = dict(zip(map(_normal, raw), raw.values(), strict=True))

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def error(self, problem: str) -> TermchatError:
        return TermchatError(self._kind, f"{self.where}: {problem}")

    def wrong(self, key: str, expected: str) -> TermchatError:
        shown = one_line(repr(self._values[key]), 40)
        return self.error(f"{one_line(key, 40)} must be {expected}, not {shown}.")

    def only(self, known: Collection[str]) -> None:
        """Refuse every key but the known ones."""
        for key in self.unknown(known):
            hint = did_you_mean(_normal(key), known) or f" The keys are: {', '.join(known)}."
            raise self.error(f"there is no key named {one_line(key, 40)}.{hint}")

    def unknown(self, known: Collection[str]) -> dict[str, Any]:
        """The other keys, as typed. One that is nearly a known key is refused as misspelt."""
        if len(self._values) < len(self.raw):
            names = [name for name in map(_normal, self.raw) if name in known]
            if twice := next((name for name in known if names.count(name) > 1), None):
                raise self.error(f"{twice} is set twice. Remove one of the two.")
        if not self._values.keys() - known:
            return {}
        others = {key: value for key, value in self.raw.items() if _normal(key) not in known}
        for key in others:
            if meant := _meant(_normal(key), tuple(known)):
                raise self.error(f"{one_line(key, 40)} looks misspelt. Did you mean {meant}?")
        return others

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self._values:
                raise self.error(f"{key} is missing. Add it.")

    def text(self, key: str, default: str = "") -> str:
        value = self._values.get(key, default)
        if type(value) is str:
            return value
        if type(value) is int:
            return str(value)
        raise self.wrong(key, "text in quotes")

    def optional_text(self, key: str) -> str | None:
        return self.text(key) if key in self._values else None

    def texts(self, key: str) -> list[str]:
        """A list of strings, or one string alone."""
        value = self._values.get(key, [])
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.wrong(key, "text in quotes, or a list of such")
        return items

    def choice(self, key: str, choices: Collection[_Choice]) -> _Choice | None:
        if key not in self._values:
            return None
        word = _normal(self.text(key))
        for choice in choices:
            if choice == word:
                return choice
        raise self.wrong(key, "one of " + ", ".join(choices))

    def truth(self, key: str) -> bool | None:
        if key not in self._values:
            return None
        if (value := parse_truth(self._values[key])) is None:
            raise self.wrong(key, "true or false")
        return value

    def number(self, key: str, low: float = 0, high: float = math.inf) -> float | None:
        if key not in self._values:
            return None
        if not low <= (value := _float(self._values[key])) <= high:
            span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise self.wrong(key, f"a number {span}")
        return value

    def whole(self, key: str, low: int = 0) -> int | None:
        value = self._values.get(key)
        if value is None:
            return None
        if type(value) is not int and (number := _float(value)).is_integer():
            value = int(number)
        if type(value) is not int or not low <= value <= _MAX_INTEGER:
            raise self.wrong(key, f"a whole number of at least {low}")
        return value

    def date(self, key: str) -> datetime | None:
        if key not in self._values:
            return None
        if (value := parse_date(self._values[key])) is None:
            raise self.wrong(key, "a date with its year first, such as 2026-01-31T09:30:00Z")
        return value

    def table(self, key: str) -> "Entry":
        """A table within this one; empty if absent."""
        return self.child(self._values.get(key, {}), key)

    def tables(self, key: str) -> dict[str, "Entry"]:
        """The tables under `key`, by their names as typed."""
        items = self.table(key).raw.items()
        return {name: self.child(raw, f"{key}.{one_line(name, 60)}") for name, raw in items}

    def child(self, raw: object, name: str) -> "Entry":
        if not isinstance(raw, dict):
            raise self.error(f"{name} must be a table of keys and values.")
        return Entry(raw, self._kind, f"{self.where}, {name}")

    def settings(self, table: Table, without: Iterable[str] = ()) -> dict[str, Value]:
        """This entry as values for a table of parameters."""
        try:
            return table.parse({key: v for key, v in self.raw.items() if key not in without})
        except TermchatError as error:
            raise self.error(error.message) from None


def _float(value: object) -> float:
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    return math.nan


@lru_cache(maxsize=256)
def _meant(key: str, known: tuple[str, ...]) -> str | None:
    """The known key that is one slip away, or two for a long one."""
    from rapidfuzz.distance import OSA

    slips = {name: OSA.distance(key, name, score_cutoff=2) for name in known if len(name) > 2}
    near = [name for name, count in slips.items() if count <= (2 if len(name) > 7 else 1)]
    return min(near, key=slips.__getitem__, default=None)
