"""Parses a TOML table into a msgspec struct, in any spelling whose meaning is clear."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from termchat.core.errors import ErrorKind, TermchatError
from termchat.core.parameters import Table, Value, parse_truth
from termchat.core.text import did_you_mean, normal_key, one_line


class Shape(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of a table in their normal form (`top_p`), with their types and defaults."""


_Shape = TypeVar("_Shape", bound=Shape)


@dataclass(slots=True)
class Entry:
    """A table as it was typed, with the place in its file that its errors name."""

    raw: Mapping[str, Any]
    kind: ErrorKind
    where: str

    def error(self, problem: str) -> TermchatError:
        return TermchatError(self.kind, f"{self.where}: {problem}")

    def wrong(self, key: str, value: object, expected: str) -> TermchatError:
        shown = one_line(repr(value), 40)
        return self.error(f"{one_line(key, 40)} must be {expected}, not {shown}.")

    def child(self, raw: object, name: str) -> "Entry":
        if not isinstance(raw, dict):
            raise self.error(f"{name} must be a table of keys and values.")
        return Entry(raw, self.kind, f"{self.where}, {name}")

    def children(self, value: object, name: str) -> Iterator["Entry"]:
        """Yield each table of a list, which errors call `name 1`, `name 2` and so on."""
        return (self.child(raw, f"{name} {n}") for n, raw in enumerate(listed(value), 1))

    def normalised(self) -> dict[str, Any]:
        return {normal_key(key): value for key, value in self.raw.items()}

    def parse(self, shape: type[_Shape], extra: dict[str, Any] | None = None) -> _Shape:
        """Convert the table to `shape`. Unknown keys go into `extra`, or without it are refused."""
        with suppress(msgspec.ValidationError):  # the quick way, for a table that termchat wrote
            return msgspec.convert(self.raw, shape)
        fields, values = _fields(shape), self.normalised()
        for key, value in self.unknown(fields).items():
            if extra is None:
                hint = did_you_mean(key, fields) or f" The keys are: {', '.join(fields)}."
                raise self.error(f"there is no key named {one_line(key, 40)}.{hint}")
            extra[key] = value
        for key, (field, kind) in fields.items():
            if key in values:
                coerced, expected = _coerced(values[key], kind)
                try:
                    values[key] = msgspec.convert(coerced, field.type, strict=False)
                except msgspec.ValidationError:
                    raise self.wrong(key, values[key], expected) from None
            elif field.required:
                raise self.error(f"{key} is missing. Add it.")
        return shape(**{key: values[key] for key in fields if key in values})

    def unknown(self, known: Collection[str]) -> dict[str, Any]:
        """Return the other keys as typed, but refuse one that looks like a misspelt known key."""
        others, seen = {}, set()
        for key, value in self.raw.items():
            if (name := key if key in known else normal_key(key)) in seen:
                raise self.error(f"{name} is set twice. Remove one of the two.")
            if name in known:
                seen.add(name)
            elif meant := _intended_key(name, tuple(known)):
                raise self.error(f"{one_line(key, 40)} looks misspelt. Did you mean {meant}?")
            else:
                others[key] = value
        return others

    def settings(self, table: Table, without: Collection[str] = ()) -> dict[str, Value]:
        """Parse the entry as values of the parameters in `table`."""
        try:
            return table.parse({key: v for key, v in self.raw.items() if key not in without})
        except TermchatError as error:
            raise self.error(error.message) from None


def listed(value: object) -> list[Any]:
    """Return a value as a list: where a list is expected, one item alone will do."""
    return value if isinstance(value, list) else [] if value is None else [value]


@cache
def _fields(shape: type[Shape]) -> dict[str, tuple[msgspec.structs.FieldInfo, types.Type]]:
    return {row.name: (row, types.type_info(row.type)) for row in msgspec.structs.fields(shape)}


def _coerced(value: Any, kind: types.Type) -> tuple[object, str]:
    """Return the value as msgspec accepts it for `kind`, and what `kind` is in words."""
    number = value
    with suppress(ValueError):  # msgspec alone would refuse " 1" and ".5"
        number = float(value) if isinstance(value, str) else value
    match kind:
        case types.UnionType(types=(first, *_)):  # with None, for a key that may be absent
            return _coerced(value, first)
        case types.StrType():
            return str(value) if type(value) is int else value, "text in quotes"
        case types.ListType():
            return listed(value), "text in quotes, or a list of such"
        case types.LiteralType(values=choices):
            return normal_key(str(value)), "one of " + ", ".join(map(str, choices))
        case types.BoolType():
            return value if (truth := parse_truth(value)) is None else truth, "true or false"
        case types.IntType(ge=low):
            return number, f"a whole number of at least {low}"
        case types.FloatType(ge=low, le=None):
            return number, f"a number of at least {low}"
        case types.FloatType(ge=low, le=high):
            return number, f"a number from {low} to {high}"
    return value, "a table of keys and values"


@lru_cache(maxsize=256)
def _intended_key(key: str, known: tuple[str, ...]) -> str | None:
    """Return the known key that is one typing error away, or two for a long key."""
    from rapidfuzz.distance import OSA

    distances = {name: OSA.distance(key, name, score_cutoff=2) for name in known if len(name) > 2}
    near = [name for name, count in distances.items() if count <= (2 if len(name) > 7 else 1)]
    return min(near, key=distances.__getitem__, default=None)
