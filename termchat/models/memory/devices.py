"""Which of the devices that llama.cpp lists a model should run on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

_METAL = "MTL"
_LEAST_USEFUL_BYTES = 10**9
"""A further card with less than this free would spend it all on its own working buffers."""


@dataclass(frozen=True)
class Device:
    """A device as llama.cpp reports it. `free` and `total` are bytes, or 0 if unknown."""

    name: str
    description: str
    kind: Literal["cpu", "gpu", "integrated", "other"]
    backend: str
    free: int
    total: int
    address: str = ""
    """Its place on the PCI bus, if known. Two backends may list one card."""

    @property
    def shares_ram(self) -> bool:
        """Whether its memory is the system's RAM. Metal claims memory of its own, wrongly."""
        return self.kind == "integrated" or self.backend == _METAL


def chosen_gpus(devices: Sequence[Device]) -> list[Device]:
    """Choose every discrete card once, or else the first integrated GPU."""
    cards: dict[str, Device] = {}
    for device in devices:
        # On an Intel Mac, Metal lists a GPU that llama.cpp's kernels were not written for.
        unsuited = device.backend == _METAL and not device.description.startswith("Apple")
        if device.kind == "gpu" and not unsuited:
            cards.setdefault(device.address or device.name, device)
    if not cards:
        return [device for device in devices if device.kind == "integrated"][:1]
    roomy = [card for card in cards.values() if card.free >= _LEAST_USEFUL_BYTES]
    return roomy or [max(cards.values(), key=lambda card: card.free)]
