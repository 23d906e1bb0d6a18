"""Converts numbers to ggml's formats, with ggml's own routines."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp._ggml import libggml_base_path
from numpy.typing import NDArray

_ggml = load_shared_library("ggml-base", libggml_base_path)
_SIZE, _COUNT, _POINTER = ctypes.c_size_t, ctypes.c_int64, ctypes.c_void_p
_row_size = ctypes.CFUNCTYPE(_SIZE, ctypes.c_int, _COUNT)(("ggml_row_size", _ggml))
_quantize_chunk = ctypes.CFUNCTYPE(
    _SIZE, ctypes.c_int, _POINTER, _POINTER, _COUNT, _COUNT, _COUNT, _POINTER
)(("ggml_quantize_chunk", _ggml))
_MOST_THREADS = 8


def quantise(rows: NDArray[np.float32], number_format: int) -> NDArray[np.uint8]:
    """Pack `rows` into bytes. A row's length must be a whole number of the format's blocks."""
    rows = np.ascontiguousarray(rows)
    count, width = rows.shape
    packed = np.empty(count * _row_size(number_format, width), np.uint8)
    step = -(-count // min(os.cpu_count() or 1, _MOST_THREADS))

    def convert(first: int) -> None:
        source, target, size = rows.ctypes.data, packed.ctypes.data, min(step, count - first)
        _quantize_chunk(number_format, source, target, first * width, size, width, None)

    with ThreadPoolExecutor() as threads:
        list(threads.map(convert, range(0, count, step)))
    return packed
