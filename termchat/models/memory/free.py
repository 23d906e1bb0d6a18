"""How much memory is free for a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.models.memory.devices import Device

_CONTROL_GROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class FreeMemory:
    """The bytes of RAM and of GPU memory that are free. No byte is counted in both."""

    ram: int
    vram: int = 0
    shared: int = 0
    """The part of `vram` that is RAM, and which the CPU can have if the GPU is not used."""
    cards: int = 1

    @property
    def total(self) -> int:
        return self.ram + self.vram

    @property
    def without_gpu(self) -> "FreeMemory":
        return FreeMemory(self.ram + self.shared)


def measure_memory(gpus: Sequence[Device]) -> FreeMemory:
    """Measure this machine's free RAM, and add what `gpus` report."""
    import psutil

    return combined(free_ram(), psutil.virtual_memory().total, gpus)


def combined(ram: int, all_ram: int, gpus: Sequence[Device]) -> FreeMemory:
    """Add up free RAM and GPU memory, counting no byte twice.

    A GPU that shares the RAM reports its allowance, whether or not that much is free.
    """
    reported = sum(each.free for each in gpus)
    if not any(each.shares_ram for each in gpus):
        return FreeMemory(ram, reported, cards=max(len(gpus), 1))
    # What an APU's firmware has set aside for it is missing from the system's own count.
    own = min(reported, max(sum(each.total for each in gpus) - all_ram, 0))
    shared = min(reported - own, ram)
    return FreeMemory(ram - shared, own + shared, shared)


def free_ram() -> int:
    import psutil

    available = psutil.virtual_memory().available
    return min(available, _container_room() or available)


def _container_room() -> int | None:
    """Return what a container's limit leaves, which may be far less than the machine has free."""
    with suppress(OSError, ValueError, KeyError):
        limit = int((_CONTROL_GROUP / "memory.max").read_text())
        lines = (_CONTROL_GROUP / "memory.stat").read_text().splitlines()
        return max(limit - int(dict(map(str.split, lines))["anon"]), 1)
    return None
