"""How many threads a model should compute with.

llama.cpp's threads wait for each other after every operation, so one on a slow core, or one too
many for a container's quota, holds up the rest.
"""

import ctypes
import functools
import os
import re
import struct
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_EFFICIENT_BELOW = 0.6
"""A share of the fastest core's capacity. Arm's little cores have under half, its middle more."""
_CPU_SET = struct.Struct("<I8xHBB2xB")
"""The size, group, processor, core and efficiency class in a SYSTEM_CPU_SET_INFORMATION."""


class Cpu(NamedTuple):
    """A logical processor that this process may run on."""

    core: str
    """An id that the hardware threads of one core share."""
    efficiency: bool = False


def thread_count(cpus: Collection[Cpu], quota: float | None) -> int:
    """Count the performance cores, or all cores if there are none, up to the quota."""
    cores = {cpu.core for cpu in cpus if not cpu.efficiency} or {cpu.core for cpu in cpus}
    return max(1, int(min(len(cores), quota or len(cores))))


def default_threads() -> int:
    if sys.platform == "linux":
        root = Path("/")
        return thread_count(linux_cpus(root, os.sched_getaffinity(0)), linux_quota(root))
    import psutil

    plain = [Cpu(str(core)) for core in range(psutil.cpu_count(logical=False) or 1)]
    return thread_count(_other_cpus() or plain, None)


def linux_cpus(root: Path, allowed: Iterable[int]) -> list[Cpu]:
    """Read the CPUs from sysfs, where Intel lists efficiency cores and Arm gives capacities."""
    devices = root / "sys/devices"
    atoms = set(_numbers(_read(devices / "cpu_atom/cpus")))
    folders = {number: devices / f"system/cpu/cpu{number}" for number in allowed}
    capacities = {n: int(_read(folder / "cpu_capacity") or 0) for n, folder in folders.items()}
    least = _EFFICIENT_BELOW * max(capacities.values())
    return [
        Cpu(
            _read(folder / "topology/thread_siblings_list") or str(number),
            number in atoms or capacities[number] < least,
        )
        for number, folder in folders.items()
    ]


def linux_quota(root: Path) -> float | None:
    """Return the tightest limit, in cores, on this process's control group or one above it."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own group as the top, under the name that it has outside.
        own = Path(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / up for up in (own, *own.parents)):
            version_1 = [_read(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            quota, period = _read(folder / "cpu.max").split() or version_1
            if quota.isdigit():
                quotas.append(int(quota) / int(period))
    return min(quotas, default=None)


def mac_cpus(sysctl: str) -> list[Cpu]:
    """Parse the output of `sysctl hw`, which names each level of cores."""
    counts = re.findall(r"^hw\.(perflevel\d+)\.physicalcpu: (\d+)", sysctl, re.MULTILINE)
    return [
        Cpu(f"{level}.{core}", f"hw.{level}.name: Efficiency" in sysctl)
        for level, count in counts
        for core in range(int(count))
    ]


def windows_cpus(cpu_sets: bytes, allowed: Collection[int]) -> list[Cpu]:
    """Parse GetSystemCpuSetInformation's output, where the fastest cores have the highest class."""
    found, offset = [], 0
    while offset < len(cpu_sets):
        size, group, number, core, rank = _CPU_SET.unpack_from(cpu_sets, offset)
        offset += size
        if group or number in allowed:  # an affinity mask speaks of one group only
            found.append((f"{group}.{core}", rank))
    best = max((rank for _, rank in found), default=0)
    return [Cpu(core, rank < best) for core, rank in found]


@functools.cache
def _other_cpus() -> list[Cpu]:
    """List the CPUs on Windows or macOS, or none where the system does not say."""
    if sys.platform == "win32":
        import psutil

        sets, size = ctypes.create_string_buffer(2**16), ctypes.c_ulong()
        ask = ctypes.windll.kernel32.GetSystemCpuSetInformation
        if ask(sets, len(sets), ctypes.byref(size), None, 0):
            return windows_cpus(sets.raw[: size.value], psutil.Process().cpu_affinity())
    elif sys.platform == "darwin":
        report = subprocess.run(["/usr/sbin/sysctl", "hw"], capture_output=True, text=True)
        return mac_cpus(report.stdout)
    return []


def _numbers(ranges: str) -> Iterator[int]:
    """Yield the members of a list such as `0-3,8`."""
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
        yield from range(int(first), int(last or first) + 1)


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""
