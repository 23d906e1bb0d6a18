"""The GPUs that are chosen from llama.cpp's list, and the memory that they make free."""

import pytest

from termchat.models.memory.devices import Device, chosen_gpus
from termchat.models.memory.free import FreeMemory, combined

GB = 10**9


def device(name, description, kind, free, total, address=""):
    backend = name.rstrip("0123456789")
    return Device(name, description, kind, backend, int(free * GB), total * GB, address)


CPU = device("CPU", "A processor", "cpu", 32, 32)
BLAS = device("BLAS", "Accelerate", "other", 0, 0)
RTX = device("CUDA0", "NVIDIA GeForce RTX 4090", "gpu", 23, 24, "0000:01:00.0")
RTX_AGAIN = device("Vulkan0", "NVIDIA GeForce RTX 4090", "gpu", 23, 24, "0000:01:00.0")
SECOND = device("CUDA1", "NVIDIA GeForce RTX 3060", "gpu", 11, 12, "0000:02:00.0")
FULL = device("CUDA2", "NVIDIA GeForce GT 1030", "gpu", 0.4, 2, "0000:03:00.0")
ARC = device("Vulkan1", "Intel(R) Arc(tm) A770 Graphics", "gpu", 15, 16)
IRIS = device("Vulkan2", "Intel(R) Iris(R) Xe Graphics", "integrated", 16, 16)
M2 = device("MTL0", "Apple M2 Pro", "gpu", 22, 22)
INTEL_MAC = device("MTL0", "AMD Radeon Pro 5500M", "gpu", 4, 4)
APU = device("Vulkan0", "AMD Radeon 8060S Graphics", "integrated", 112, 112)


@pytest.mark.parametrize(
    ("listed", "chosen"),
    [
        ([], []),
        ([RTX, RTX_AGAIN, IRIS], [RTX]),
        ([RTX, SECOND, FULL], [RTX, SECOND]),
        ([FULL], [FULL]),
        ([IRIS, ARC], [ARC]),
        ([IRIS], [IRIS]),
        ([M2, BLAS], [M2]),
        ([INTEL_MAC, BLAS], []),
    ],
)
def test_the_gpus_that_are_used(listed, chosen):
    assert chosen_gpus([*listed, CPU]) == chosen


@pytest.mark.parametrize(
    ("gpus", "free_ram", "expected", "for_the_cpu_alone"),
    [
        ([], 20, FreeMemory(20 * GB), 20),
        ([ARC], 20, FreeMemory(20 * GB, 15 * GB), 20),
        ([RTX, SECOND], 20, FreeMemory(20 * GB, 34 * GB, cards=2), 20),
        ([M2], 30, FreeMemory(8 * GB, 22 * GB, shared=22 * GB), 30),
        ([M2], 9, FreeMemory(0, 9 * GB, shared=9 * GB), 9),
        ([IRIS], 20, FreeMemory(4 * GB, 16 * GB, shared=16 * GB), 20),
        ([APU], 20, FreeMemory(0, 100 * GB, shared=20 * GB), 20),
    ],
)
def test_memory_that_is_shared_is_counted_once(gpus, free_ram, expected, for_the_cpu_alone):
    memory = combined(free_ram * GB, 32 * GB, gpus)
    assert (memory, memory.without_gpu) == (expected, FreeMemory(for_the_cpu_alone * GB))
