"""Reads safetensors files a few rows at a time.

The `safetensors` package hands numpy no bfloat16, which is what most checkpoints hold.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from termchat.core.text import one_line
from termchat.models.convert.sources import UnsupportedError

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Quantiser = Callable[[Floats, int], Bytes]
"""Packs rows into the ggml number format of that id."""

_TYPES: dict[str, np.dtype[Any]] = {
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": np.dtype("<u2"),
}
_MAX_INDEX_BYTES = 10**8


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor's bytes lie in a safetensors file."""

    path: Path
    start: int
    type: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * _TYPES[self.type].itemsize

    def without_rows(self, before: int, after: int) -> "StoredTensor":
        start = self.start + before * self.size // self.shape[0]
        rows = self.shape[0] - before - after
        return StoredTensor(self.path, start, self.type, (rows, *self.shape[1:]))

    def blocks(self, rows: int) -> Iterator[Floats]:
        """Yield the values as float32, `rows` of the innermost dimension at a time."""
        stored = _TYPES[self.type]
        step = rows * self.shape[-1] * stored.itemsize
        with self.path.open("rb") as file:
            file.seek(self.start)
            for done in range(0, self.size, step):
                raw = np.frombuffer(file.read(min(step, self.size - done)), stored)
                if self.type == "BF16":  # the top half of a float32
                    raw = (raw.astype(np.uint32) << 16).view(np.float32)
                yield raw.astype(np.float32, copy=False).reshape(-1, self.shape[-1])


def read_index(paths: Iterable[Path]) -> dict[str, StoredTensor]:
    return {name: tensor for path in paths for name, tensor in _index(path)}


def _index(path: Path) -> Iterator[tuple[str, StoredTensor]]:
    size = path.stat().st_size
    damaged = UnsupportedError(f"{path.name} is damaged or cut short")
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(size, _MAX_INDEX_BYTES):
            raise damaged
        text = file.read(length)
    try:
        for name, entry in json.loads(text).items():
            if name == "__metadata__" or name.endswith(".position_ids"):  # a mere 0, 1, 2...
                continue
            if entry["dtype"] not in _TYPES:
                raise UnsupportedError(f"its weights are {one_line(str(entry['dtype']), 20)}")
            begin, end = map(int, entry["data_offsets"])
            shape = tuple(map(int, entry["shape"]))
            tensor = StoredTensor(path, 8 + length + begin, entry["dtype"], shape)
            if begin < 0 or end - begin != tensor.size or 8 + length + end > size:
                raise damaged
            yield name, tensor
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise damaged from None
