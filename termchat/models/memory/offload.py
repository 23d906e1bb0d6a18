"""Divides a model between the GPU and the CPU."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate


@dataclass(frozen=True)
class Offload:
    """Which of a model's weights go on the GPU."""

    layers: int = 0
    """Counted as llama.cpp does: the output first, then the layers from the last backwards."""
    cpu_experts: tuple[int, ...] = ()
    """The layers whose experts stay on the CPU, wherever the rest of the layer is."""
    gpus: tuple[str, ...] = ()
    """The names of the devices that share the layers."""


def largest_offload(
    room: int, output: int, layers: Sequence[int], experts: Mapping[int, int]
) -> Offload:
    """Offload as much as `room` bytes hold. `experts` gives their part of each layer's bytes.

    Experts leave the GPU first. A token uses few of them, but all of the attention and its cache.
    """
    excess, mixed = output + sum(layers) - room, sorted(experts)

    def enough(count: int) -> bool:
        return sum(experts[layer] for layer in _spread(mixed, count)) >= excess

    count = bisect_left(range(len(mixed)), True, key=enough)
    moved = _spread(mixed, count)
    sizes = list(layers)
    for layer in moved:
        sizes[layer] -= experts[layer]
    fitting = bisect_right(list(accumulate([output, *reversed(sizes)])), room)
    return Offload(fitting, moved) if fitting else Offload()


def attempts(first: Offload, experts: Mapping[int, int]) -> Iterator[Offload]:
    """Yield what to try while loading fails: fewer experts, fewer layers, and last no GPU."""
    mixed = sorted(experts)
    kept = len(mixed) - len(first.cpu_experts)
    if first.layers:
        for count in _quarters(kept):
            yield replace(first, cpu_experts=_spread(mixed, len(mixed) - count))
        for count in _quarters(first.layers)[1:-1]:
            yield replace(first, layers=count, cpu_experts=tuple(mixed))
    yield Offload()


def shortfall(offload: Offload, wanted: int, total: int) -> str | None:
    """Word a notice if less is on the GPU than the `wanted` of the model's `total` layers."""
    if offload.layers < wanted:
        return f"Only {offload.layers} of {total} layers fit on the GPU; the rest run on the CPU."
    if moved := len(offload.cpu_experts):
        return f"The GPU is too small for all experts: those of {moved} of the layers use the CPU."
    return None


def _spread(layers: Sequence[int], count: int) -> tuple[int, ...]:
    """Pick `count` layers evenly: llama.cpp deals layers to cards as if all were one size."""
    return tuple(layers[step * len(layers) // count] for step in range(count))


def _quarters(count: int) -> list[int]:
    return list(dict.fromkeys(count * quarters // 4 for quarters in (4, 3, 2, 1, 0)))
