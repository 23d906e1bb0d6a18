"""Chooses the shape of a step's batches, by what each size costs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

Cost = Callable[[int], float]
LONGEST_DRAFT = 31
_LEAST_CHANCE = 0.1
_MARGIN = 1.05
"""How much a draft has to promise, since its chances are only estimates."""


class Draft(NamedTuple):
    """Guesses at a reply's next tokens."""

    tokens: Sequence[int] = ()
    chances: Sequence[float] = ()
    """For each token, that it and all before it are right."""


def split(count: int, cost: Cost) -> list[int]:
    """The cheapest sizes in which to decode one token of each of `count` replies."""
    best: list[tuple[float, list[int]]] = [(0.0, [])]
    for total in range(1, count + 1):
        options = ((best[total - size], size) for size in range(total, 0, -1))
        price, sizes = min(((p + cost(size), [size, *rest]) for (p, rest), size in options))
        best.append((price, sizes))
    return best[count][1]


def draft_lengths(drafts: Sequence[Draft], room: int, cost: Cost) -> list[int]:
    """How much of each reply's draft to check in one batch, for the most tokens per cost."""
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
        if (size < 4 or size % 4 == 0 or extra == len(ranked)) and expected / cost(
            size
        ) > best_rate:
            best_rate, best = expected / cost(size), extra
    for _, number in ranked[:best]:
        lengths[number] += 1
    return lengths
