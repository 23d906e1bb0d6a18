"""Learns what a batch of each size costs on this machine, from the decodes that are done anyway."""

import math
from bisect import bisect_left

# In single tokens, on a CPU. The truth is a staircase that depends on the CPU and the quantisation.
_USUAL = {1: 1.0, 2: 1.8, 3: 2.3, 4: 2.4, 8: 3.4, 16: 5.5, 8192: 2500.0}
_SIZES = list(_USUAL)
_SETTLED = 4
_PACE_RATE, _COST_RATE = 0.3, 0.05
_LARGEST_SURPRISE = 0.4
_DOUBT = 0.3
_DOUBT_AGAIN_AFTER = 1000


class BatchCosts:
    """Takes a batch's time as the pace of the moment, times a cost that depends on its size.

    The pace follows the context's depth and the machine's load, so the costs stay comparable.
    """

    def __init__(self) -> None:
        self._costs = {1: 1.0}
        self._samples: dict[int, int] = {}
        self._pace_s = 0.0
        self._recorded = 0

    def cost(self, size: int) -> float:
        """In single tokens. Hopeful about a size that was hardly tried, so that it is."""
        if size not in self._costs:
            return usual_cost(size)
        doubt = _DOUBT / (1 + self._samples.get(size, 0)) ** 2 if size > 1 else 0
        return self._costs[size] * (1 - doubt)

    def record(self, size: int, seconds: float) -> None:
        cost = self._costs.setdefault(size, usual_cost(size))
        self._pace_s = self._pace_s or seconds / cost
        samples = self._samples[size] = self._samples.get(size, 0) + 1
        surprise = math.log(max(seconds, 1e-9) / (self._pace_s * cost))
        surprise = max(-_LARGEST_SURPRISE, min(surprise, _LARGEST_SURPRISE))  # a pause is no cost
        if size == 1 or samples > _SETTLED:
            self._pace_s *= math.exp(_PACE_RATE * surprise)
        if size > 1:
            self._costs[size] *= math.exp(surprise * (_COST_RATE if samples > _SETTLED else 0.6))
        self._recorded += 1
        if self._recorded % _DOUBT_AGAIN_AFTER == 0:
            self._samples = {size: samples}


def usual_cost(size: int) -> float:
    above = max(bisect_left(_SIZES, size), 1)
    low, high = _SIZES[above - 1], _SIZES[above]
    return _USUAL[low] + (_USUAL[high] - _USUAL[low]) * (size - low) / (high - low)
