"""Asks ggml about its devices, through functions that the bindings leave out."""

import ctypes
import sys
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Literal

from llama_cpp._ctypes_extensions import load_shared_library

from termchat.engine.native import library
from termchat.engine.native.library import llama
from termchat.models.memory.devices import Device

_KINDS: dict[int, Literal["cpu", "gpu", "integrated"]] = {0: "cpu", 1: "gpu", 2: "integrated"}


class _DeviceProperties(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("free", c_size_t),
        ("total", c_size_t),
        ("kind", c_int),
        ("address", c_char_p),
        ("other_abilities", c_bool * 4),
        ("suits_mapping", c_bool),
    )


def _bind(library: str, name: str, result: Any, *arguments: Any) -> Any:
    # Windows looks in the one library alone. Elsewhere libllama leads to those that it uses, and
    # loading one by its name would load a second copy, since a wheel has copies in place of links.
    windows = sys.platform == "win32"
    source = load_shared_library(library, llama._base_path) if windows else llama._lib
    return ctypes.CFUNCTYPE(result, *arguments)((f"ggml_backend_{name}", source))


_count = _bind("ggml", "dev_count", c_size_t)
_by_index = _bind("ggml", "dev_get", c_void_p, c_size_t)
_by_name = _bind("ggml", "dev_by_name", c_void_p, c_char_p)
_properties = _bind("ggml-base", "dev_get_props", None, c_void_p, c_void_p)
_backend = _bind("ggml-base", "dev_backend_reg", c_void_p, c_void_p)
_backend_name = _bind("ggml-base", "reg_name", c_char_p, c_void_p)
cpu_buffer_type = _bind("ggml-base", "cpu_buffer_type", c_void_p)


def devices() -> list[Device]:
    """List ggml's devices. This is safe on any thread."""
    library.start()
    return [_describe(_by_index(index)) for index in range(_count())]


def device_list(names: Sequence[str]) -> Any:
    """Build the device array for a model's parameters. Keep it alive during the load."""
    return (c_void_p * (len(names) + 1))(*(_by_name(name.encode()) for name in names))


def suits_mapping(name: str) -> bool:
    """Whether a model for this device should be mapped. Integrated GPUs say no, Apple's aside."""
    return bool(_properties_of(_by_name(name.encode())).suits_mapping)


def _properties_of(handle: int) -> _DeviceProperties:
    found = _DeviceProperties()
    _properties(handle, ctypes.byref(found))
    return found


def _describe(handle: int) -> Device:
    found = _properties_of(handle)
    return Device(
        name=found.name.decode(),
        description=found.description.decode(errors="replace").strip(),
        kind=_KINDS.get(found.kind, "other"),
        backend=_backend_name(_backend(handle)).decode(),
        free=found.free,
        total=found.total,
        address=(found.address or b"").decode(),
    )
