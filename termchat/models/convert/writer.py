"""Writes a planned GGUF file, holding one converted tensor at a time."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
from gguf import GGUFValueType, GGUFWriter

from termchat.models.convert.plan import ImportPlan, PlannedTensor
from termchat.models.convert.sources import UnsupportedError
from termchat.models.convert.tensors import Bytes, Quantiser, StoredTensor

_BLOCK_VALUES = 2**20
_VALUE_TYPES = {
    bool: GGUFValueType.BOOL,
    int: GGUFValueType.UINT32,
    float: GGUFValueType.FLOAT32,
    str: GGUFValueType.STRING,
    bytes: GGUFValueType.ARRAY,
    list: GGUFValueType.ARRAY,
}


def write_gguf(
    path: Path,
    plan: ImportPlan,
    stored: Mapping[str, StoredTensor],
    quantise: Quantiser,
    advance: Callable[[int], None],
) -> None:
    """Write the planned file, calling `advance` with the bytes of each converted block."""
    computed = {name: np.array(values, np.float32) for name, values in plan.computed.items()}
    with closing(GGUFWriter(path, plan.architecture)) as writer:
        for key, value in plan.metadata.items():
            if value not in ("", []):
                writer.add_key_value(key, value, _VALUE_TYPES[type(value)])
        for name, vector in computed.items():
            writer.add_tensor_info(name, vector.shape, vector.dtype, vector.nbytes)
        for tensor in plan.tensors:
            writer.add_tensor_info(
                tensor.name, tensor.shape, np.dtype(np.float32), tensor.size, tensor.type
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for vector in computed.values():
            writer.write_tensor_data(vector)
        for tensor in plan.tensors:
            source = stored[tensor.source].without_rows(*tensor.other_rows)
            writer.write_tensor_data(_convert(tensor, source, quantise, advance))
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _convert(
    tensor: PlannedTensor, source: StoredTensor, quantise: Quantiser, advance: Callable[[int], None]
) -> Bytes:
    converted = np.empty(tensor.size, np.uint8)
    done = 0
    for block in source.blocks(rows=max(_BLOCK_VALUES // tensor.shape[-1], 1)):
        if not np.isfinite(block).all():
            raise UnsupportedError(f"{tensor.source} holds values that are not numbers")
        data = quantise(block, tensor.type)
        converted[done : done + data.size] = data
        done += data.size
        advance(data.size)
    if not tensor.rotary_heads:
        return converted
    # Transformers rotates row i of a head with row i + half; llama.cpp, with its neighbour.
    half = tensor.shape[0] // tensor.rotary_heads // 2
    return converted.reshape(tensor.rotary_heads, 2, half, -1).swapaxes(1, 2).reshape(-1)
