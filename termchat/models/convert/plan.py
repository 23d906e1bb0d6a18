"""Describes a GGUF file that is still to be written, down to the format of each tensor."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gguf import GGML_QUANT_SIZES, LlamaFileType
from gguf import GGMLQuantizationType as Format

from termchat.models.convert.sources import UnsupportedError

MAX_LAYERS = 512
_Q8_BLOCK = 32
Json = dict[str, Any]
Setting = bool | int | float | str | bytes | list[int] | list[float] | list[str]
# These stand in where a row is no whole number of blocks.
_SUBSTITUTES = {Format.Q4_K: Format.Q5_0, Format.Q5_K: Format.Q5_1, Format.Q6_K: Format.Q8_0}
_SENSITIVE = ("attn_v.weight", "ffn_down.weight")


@dataclass(frozen=True)
class PlannedTensor:
    """A tensor to be written, and where in the checkpoint it comes from."""

    name: str
    source: str
    """Its name in the checkpoint."""
    shape: tuple[int, ...]
    type: Format
    rotary_heads: int = 0
    """If set, the rows of each of this many heads are put in llama.cpp's order."""
    other_rows: tuple[int, int] = (0, 0)
    """How many of the source's rows are left out before it, and how many after."""

    @property
    def source_shape(self) -> tuple[int, ...]:
        return (self.shape[0] + sum(self.other_rows), *self.shape[1:])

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
    matrix_format = Format.F16 if shape[-1] % _Q8_BLOCK else Format.Q8_0
    kind = Format.F32 if len(shape) == 1 else matrix_format
    return PlannedTensor(name, source, shape, kind, heads)


def quantised(plan: ImportPlan, quantisation: str) -> ImportPlan:
    """Return `plan` with its Q8_0 matrices changed to the formats of `quantisation`.

    The choices are those that llama.cpp's own quantiser makes for a dense model.
    """
    names = {tensor.name for tensor in plan.tensors}
    output = "output.weight" if "output.weight" in names else "token_embd.weight"
    layers = len({name.split(".")[1] for name in names if name.startswith("blk.")})
    usual = Format[quantisation.removesuffix("_M")]

    def format_of(tensor: PlannedTensor) -> Format:
        if usual == Format.Q8_0 or tensor.type != Format.Q8_0:
            return tensor.type
        if tensor.name == output:
            return Format.Q6_K if _divides(Format.Q6_K, tensor) else Format.Q8_0
        finer = quantisation.endswith("_M") and _is_sensitive(tensor.name, layers)
        wanted = Format.Q6_K if finer else usual
        return wanted if _divides(wanted, tensor) else _SUBSTITUTES[wanted]

    file_type = int(LlamaFileType[f"MOSTLY_{quantisation}"])
    return replace(
        plan,
        metadata=plan.metadata | {"general.file_type": file_type},
        tensors=[replace(tensor, type=format_of(tensor)) for tensor in plan.tensors],
    )


def _is_sensitive(name: str, layers: int) -> bool:
    """Tell whether a medium (`_M`) mix spends more bits on this tensor.

    It does in the first and last eighth of the layers, and in every third layer between.
    """
    if not name.endswith(_SENSITIVE):
        return False
    layer, eighth = int(name.split(".")[1]), layers // 8
    return not eighth <= layer < 7 * layers // 8 or (layer - eighth) % 3 == 2


def _divides(number_format: Format, tensor: PlannedTensor) -> bool:
    return tensor.shape[-1] % GGML_QUANT_SIZES[number_format][0] == 0
