"""How much memory is free for a model."""

import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.models import gpu

_CONTROL_GROUP = Path("/sys/fs/cgroup")
_METAL_SHARE = 2 / 3


@dataclass(frozen=True)
class Memory:
    """Free bytes."""

    ram: int
    vram: int = 0
    unified: bool = False
    """Whether the two are shares of one pool, all of which the CPU can use."""


def free_memory() -> Memory:
    """VRAM counts only if this build of llama.cpp can use it."""
    import psutil

    machine = psutil.virtual_memory()
    ram = min(machine.available, _container_room() or machine.available)
    if sys.platform == "darwin" and platform.machine() == "arm64":
        vram = min(ram, int(machine.total * _METAL_SHARE))
        return Memory(ram - vram, vram, unified=True)
    return Memory(ram, gpu.free_vram() if gpu.build_has_backend() else 0)


def _container_room() -> int | None:
    """In a container, the machine's free memory may be far more than this process may take."""
    with suppress(OSError, ValueError, KeyError):
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        lines = (_CONTROL_GROUP / "memory.stat").read_text().splitlines()
        return max(limit - int(dict(map(str.split, lines))["anon"]), 1)
    return None
