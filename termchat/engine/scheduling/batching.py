"""Chooses the shape of a step's batches, by what each size costs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

Cost = Callable[[int], float]
LONGEST_DRAFT = 31
_LEAST_CHANCE = 0.1
_MARGIN = 1.05
"""The speed-up that a draft has to promise, since its chances are only estimates."""
# A batch's cost by its size, in single-token decodes, on a CPU. The real costs are a staircase that
# depends on the CPU and the quantisation.
_USUAL_COSTS = {1: 1.0, 2: 1.8, 3: 2.3, 4: 2.4, 8: 3.4, 16: 5.5, 8192: 2500.0}
_SIZES = list(_USUAL_COSTS)
_SETTLED_SAMPLES = 4
_PACE_RATE, _COST_RATE = 0.3, 0.05
_LARGEST_LOG_ERROR = 0.4
_OPTIMISM = 0.3
_EXPLORE_AGAIN_AFTER = 1000


class Draft(NamedTuple):
    """Guesses at a reply's next tokens."""

    tokens: Sequence[int] = ()
    chances: Sequence[float] = ()
    """For each token, the chance that it and all before it are right."""


def split(count: int, cost: Cost) -> list[int]:
    """Return the cheapest batch sizes in which to decode one token of each of `count` replies."""
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for total in range(1, count + 1):
        options = ((best[total - size], size) for size in range(total, 0, -1))
        price, sizes = min(((p + cost(size), [size, *rest]) for (p, rest), size in options))
        best.append((price, sizes))
    return best[count][1]


def draft_lengths(drafts: Sequence[Draft], room: int, cost: Cost) -> list[int]:
    """Choose how much of each reply's draft to check in one batch, for the most tokens per cost."""
    count, lengths = len(drafts), [0] * len(drafts)
    chances = [(c, n) for n, draft in enumerate(drafts) for c in draft.chances if c > _LEAST_CHANCE]
    ranked = sorted(chances, reverse=True)[:room]
    if not ranked:
        return lengths
    best_rate, best = _MARGIN * count / sum(map(cost, split(count, cost))), 0
    expected = float(count)
    for extra, (chance, _) in enumerate(ranked, 1):
        expected, size = expected + chance, count + extra
        # Kernels work on four rows at a time, and each size that is tried has to be learnt.
        eligible = size < 4 or size % 4 == 0 or extra == len(ranked)
        if eligible and expected / cost(size) > best_rate:
            best_rate, best = expected / cost(size), extra
    for _, number in ranked[:best]:
        lengths[number] += 1
    return lengths


class BatchCosts:
    """Learns what a batch of each size costs on this machine, from the decodes done anyway.

    A batch's time is modelled as the current pace times a cost that depends on its size. The pace
    follows the context's depth and the machine's load, so the costs stay comparable.
    """

    def __init__(self) -> None:
        self._costs = {1: 1.0}
        self._samples: dict[int, int] = {}
        self._pace_s = 0.0
        self._recorded = 0

    def cost(self, size: int) -> float:
        """Return the cost in single-token decodes, lowered for a little-tried size to try it."""
        if size not in self._costs:
            return usual_cost(size)
        discount = _OPTIMISM / (1 + self._samples.get(size, 0)) ** 2 if size > 1 else 0
        return self._costs[size] * (1 - discount)

    def record(self, size: int, seconds: float) -> None:
        cost = self._costs.setdefault(size, usual_cost(size))
        self._pace_s = self._pace_s or seconds / cost
        samples = self._samples[size] = self._samples.get(size, 0) + 1
        error = math.log(max(seconds, 1e-9) / (self._pace_s * cost))
        error = max(-_LARGEST_LOG_ERROR, min(error, _LARGEST_LOG_ERROR))  # ignore pauses
        if size == 1 or samples > _SETTLED_SAMPLES:
            self._pace_s *= math.exp(_PACE_RATE * error)
        if size > 1:
            self._costs[size] *= math.exp(
                error * (_COST_RATE if samples > _SETTLED_SAMPLES else 0.6)
            )
        self._recorded += 1
        if self._recorded % _EXPLORE_AGAIN_AFTER == 0:
            self._samples = {size: samples}


def usual_cost(size: int) -> float:
    above = max(bisect_left(_SIZES, size), 1)
    low, high = _SIZES[above - 1], _SIZES[above]
    return _USUAL_COSTS[low] + (_USUAL_COSTS[high] - _USUAL_COSTS[low]) * (size - low) / (
        high - low
    )
