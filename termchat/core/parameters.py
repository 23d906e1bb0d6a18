"""Describes settings once, so that flags, sliders, TOML keys and HTTP fields all agree."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean, normal_key, one_line, valid_unicode

Value = bool | int | float | str | tuple[str, ...]
Overrides = Mapping[str, Value]
"""Validated values for some of a table's parameters."""

_V = TypeVar("_V", bound=Value)
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    """One setting. Its type is that of its default."""

    default: Value
    label: str
    help: str
    name: str = ""
    group: str = ""
    limits: tuple[float, float] = (0, 0)
    """The values that are accepted."""
    slider: tuple[float, float] | None = None
    """The span of its slider, where that is narrower than `limits`."""
    step: float = 1
    neutral: Value | None = None
    """The value at which it has no effect."""
    words: Mapping[int, str] = field(default_factory=dict)
    """Numbers that stand for a word, such as -1 for `random`."""
    choices: tuple[str, ...] = ()
    live: bool = True
    """Whether a change reaches a reply in progress."""
    http: str = ""
    """llama-server's name for it, where that differs."""
    gguf: str = ""
    """Its key under `general.sampling.`, if a model can recommend a value."""

    @property
    def numeric(self) -> bool:
        return type(self.default) in (int, float)

    def parse(self, raw: object) -> Value:
        """Validate a value as a person or a client may have written it."""
        value = self._convert(raw)
        if value is None:
            shown = one_line(repr(raw), 40)
            raise TermchatError("setting", f"{self.name} must be {self.expected}, not {shown}.")
        return value

    @property
    def expected(self) -> str:
        """A description of what `parse` accepts."""
        if isinstance(self.default, bool):
            return "true or false"
        if isinstance(self.default, tuple):
            return "a list of strings"
        if isinstance(self.default, str):
            return "one of " + ", ".join(self.choices) if self.choices else "text"
        noun = "a whole number" if isinstance(self.default, int) else "a number"
        return f"{noun} from {self.limits[0]:.10g} to {self.limits[1]:.10g}"

    def show(self, value: Value) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(value, tuple):
            return ", ".join(json.dumps(item, ensure_ascii=False) for item in value)
        if isinstance(value, float):
            return f"{value:.2f}" if round(value, 2) == value else f"{value:.4g}"
        return self.words.get(value, str(value)) if isinstance(value, int) else value

    def _convert(self, raw: object) -> Value | None:
        if isinstance(self.default, bool):
            return parse_truth(raw)
        if isinstance(self.default, tuple):
            items = raw if isinstance(raw, list | tuple) else [raw]
            strings = [valid_unicode(str(item)) for item in items if isinstance(item, str | Path)]
            return tuple(filter(None, strings)) if len(strings) == len(items) else None
        if self.numeric:
            return self._number(raw)
        if self.choices:
            word = self.show(raw) if isinstance(raw, bool) else str(raw).strip().lower()
            return word if word in self.choices else None
        return valid_unicode(raw) if isinstance(raw, str) else None

    def _number(self, raw: object) -> int | float | None:
        if isinstance(raw, bool) or not isinstance(raw, int | float | str):
            return None
        if isinstance(raw, str):
            raw = {word: n for n, word in self.words.items()}.get(raw.strip().lower(), raw)
        try:
            number = float(raw)
        except (ValueError, OverflowError):
            return None
        if math.isnan(number) or not self.limits[0] <= number <= self.limits[1]:
            return None
        if isinstance(self.default, float):
            return number
        return int(number) if number.is_integer() else None


def parse_truth(raw: object) -> bool | None:
    """Parse a boolean in any of its usual spellings, or return None."""
    return _TRUTHS.get(str(raw).strip().lower()) if isinstance(raw, int | str) else None


def parameter(default: _V, label: str, help_text: str, **details: Any) -> _V:
    """Declare a dataclass field as a row of a `Table`."""
    row = Parameter(default, label, help_text, **details)
    return field(default=default, metadata={"parameter": row})


class Table(dict[str, Parameter]):
    """The parameters of a dataclass, by name."""

    def __init__(self, settings: type) -> None:
        for row in fields(settings):
            if "parameter" in row.metadata:
                self[row.name] = replace(row.metadata["parameter"], name=row.name)

    def parse(self, raw: Mapping[str, object]) -> dict[str, Value]:
        """Validate names and values, in any of their spellings."""
        values: dict[str, Value] = {}
        for key, value in raw.items():
            name = normal_key(key)
            if name not in self:
                problem = f"There is no setting named {one_line(key, 40)}."
                raise TermchatError("setting", problem + did_you_mean(name, self))
            if name in values:
                raise TermchatError("setting", f"{name} is set twice. Remove one of the two.")
            values[name] = self[name].parse(value)
        return values


def layered(*layers: Overrides) -> dict[str, Any]:
    """Merge overrides; a later layer wins."""
    return {name: value for layer in layers for name, value in layer.items()}
