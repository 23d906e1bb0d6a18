"""Finds the usable GPUs and the free memory, importing llama.cpp only if needed."""

from termchat.models.memory import gpu
from termchat.models.memory.devices import Device, chosen_gpus
from termchat.models.memory.free import FreeMemory, measure_memory


def gpus(layers: int = -1) -> list[Device]:
    """List the usable GPUs, unless `layers` is 0: querying a CUDA card takes some of its memory."""
    if layers == 0 or not gpu.build_has_backend():
        return []
    try:
        from termchat.engine.native.devices import devices
    except (OSError, RuntimeError):  # the library does not load, which loading a model explains
        return []
    return chosen_gpus(devices())


def free_memory(gpu_layers: int = -1) -> FreeMemory:
    return measure_memory(gpus(gpu_layers))
