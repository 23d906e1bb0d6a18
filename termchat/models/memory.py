"""How much memory is free for a model."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.models import gpu

_CONTROL_GROUP = Path("/sys/fs/cgroup")
_METAL_SHARE = 2 / 3


@dataclass(frozen=True)
class FreeMemory:
    """The bytes of RAM and of GPU memory that are free."""

    ram: int
    vram: int = 0
    unified: bool = False
    """Whether the two are shares of one pool, all of which the CPU can use."""

    @property
    def total(self) -> int:
        return self.ram + self.vram


def free_memory() -> FreeMemory:
    """VRAM counts only if this build of llama.cpp can use it. May run `nvidia-smi`."""
    import psutil

    ram = free_ram()
    if not gpu.build_has_backend():
        return FreeMemory(ram)
    if gpu.is_apple_silicon():
        vram = min(ram, int(psutil.virtual_memory().total * _METAL_SHARE))
        return FreeMemory(ram - vram, vram, unified=True)
    return FreeMemory(ram, gpu.free_vram())


def free_ram() -> int:
    import psutil

    available = psutil.virtual_memory().available
    return min(available, _container_room() or available)


def _container_room() -> int | None:
    """In a container, the machine's free memory may be far more than this process may take."""
    with suppress(OSError, ValueError, KeyError):
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        lines = (_CONTROL_GROUP / "memory.stat").read_text().splitlines()
        return max(limit - int(dict(map(str.split, lines))["anon"]), 1)
    return None
