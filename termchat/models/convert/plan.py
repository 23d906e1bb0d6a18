"""Describes a GGUF file that is still to be written."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from termchat.models.convert.sources import UnsupportedError

MAX_LAYERS = 512
_Q8_BLOCK = 32
Json = dict[str, Any]
Setting = bool | int | float | str | list[int] | list[float] | list[str]


@dataclass(frozen=True)
class PlannedTensor:
    """A tensor to be written, and where in the checkpoint it comes from."""

    name: str
    source: str
    """Its name in the checkpoint."""
    shape: tuple[int, ...]
    type: GGMLQuantizationType
    rotary_heads: int = 0
    """If set, the rows of each of this many heads are put in llama.cpp's order."""

    @property
    def size(self) -> int:
        values, size = GGML_QUANT_SIZES[self.type]
        return math.prod(self.shape) // values * size


@dataclass(frozen=True)
class ImportPlan:
    """The metadata and tensors of one GGUF file to be written."""

    architecture: str
    metadata: dict[str, Setting]
    tensors: list[PlannedTensor]
    computed: dict[str, list[float]] = field(default_factory=dict)
    """Small vectors that the checkpoint does not hold."""

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)


def read_json(folder: Path, name: str) -> Json:
    """Return a description file's content, or nothing if the checkpoint lacks the file."""
    try:
        content = json.loads((folder / name).read_bytes())
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise UnsupportedError(f"its {name} is damaged")
    return content


def count(config: Json, key: str, default: int | None = None, limit: int = 2**24) -> int:
    value = config.get(key) or default
    if type(value) is not int or not 0 < value <= limit:
        raise UnsupportedError(f"its configuration has no usable {key}")
    return value


def planned(name: str, source: str, shape: tuple[int, ...], heads: int = 0) -> PlannedTensor:
    """Plan a tensor: a vector stays exact, and a matrix is quantised if its rows allow."""
    if len(shape) == 1:
        kind = GGMLQuantizationType.F32
    else:
        kind = GGMLQuantizationType.F16 if shape[-1] % _Q8_BLOCK else GGMLQuantizationType.Q8_0
    return PlannedTensor(name, source, shape, kind, heads)
