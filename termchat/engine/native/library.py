"""Starts llama.cpp, and captures its log."""

import functools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any

import llama_cpp.llama_cpp
import llama_cpp.mtmd_cpp

from termchat.core.errors import DeviceError
from termchat.core.text import one_line

# The bindings' annotations do not describe the ctypes values that they really take and return.
llama: Any = llama_cpp.llama_cpp
mtmd: Any = llama_cpp.mtmd_cpp

_WARNING, _ERROR = 3, 4  # ggml's levels; the bindings' own table is out of date
_errors: deque[str] = deque(maxlen=20)
log = logging.getLogger("termchat.llama")


def _record(level: int, text: bytes | None, _: object) -> None:
    line = (text or b"").decode(errors="replace").strip()
    if level == _ERROR:
        _errors.append(line)
        log.error("%s", line)
    elif level == _WARNING:
        log.warning("%s", line)


_log_callback = llama.llama_log_callback(_record)  # must outlive every native call


@functools.cache
def start() -> None:
    llama.llama_log_set(_log_callback, None)
    mtmd.mtmd_helper_log_set(_log_callback, None)
    llama.llama_backend_init()


def pop_errors() -> str:
    """Return and clear the logged errors: the only place where llama.cpp gives its reasons."""
    text = "\n".join(_errors)
    _errors.clear()
    return text


def check_device() -> None:
    """Raise if the GPU has failed. Metal says so only in the log, and then refuses all work."""
    if _errors and any("command buffer" in line for line in _errors):
        raise DeviceError(
            "engine",
            f"The GPU failed ({one_line(pop_errors())}). The next message loads the model again. "
            "If memory is short, close other programs, or try a smaller --ctx.",
        )


def progress_callback(report: Callable[[float], bool]) -> Any:
    """Wrap `report`, which returns whether to go on. Keep the result alive during the call."""
    return llama.llama_progress_callback(lambda fraction, _: report(fraction))


def build_features() -> str:
    start()
    return str(llama.llama_print_system_info().decode())
