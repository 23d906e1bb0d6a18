"""Shows what the samplers do to a short list of probabilities, without a model."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from termchat.core.sampling import Sampling


def tail_free_count(probabilities: Sequence[float], z: float) -> int:
    """Count how many of the descending `probabilities` tail-free sampling keeps."""
    slopes = [a - b for a, b in pairwise(probabilities)]
    bends = [abs(a - b) for a, b in pairwise(slopes)]
    total = sum(bends)
    if z >= 1 or total < 1e-9:
        return len(probabilities)
    # Bend i is centred on token i + 1, so the tokens before that one stand above the tail.
    within = sum(share <= z * total for share in accumulate(bends))
    return within + 1


def reshape(probabilities: Sequence[float], sampling: Sampling) -> list[float]:
    """Return the chance that each of the descending `probabilities` is drawn.

    This covers the cut-offs and temperature, in the engine's order. The penalties, Mirostat's
    cut-off and top-n-sigma depend on more than these numbers, and are left out.
    """
    kept = {i: p for i, p in enumerate(probabilities) if p > 0}
    if not kept or sampling.temperature == 0:
        return [float(i == 0) for i in range(len(probabilities))]
    if sampling.mirostat:
        kept = _tempered(kept, sampling.temperature)
    else:
        kept = _apply_cut_offs(kept, sampling)
        plain = _tempered(kept, _temperature(kept, sampling))
        obvious = [i for i, p in kept.items() if p >= sampling.xtc_threshold][:-1]
        rest = _normalise({i: p for i, p in kept.items() if i not in obvious})
        rest = _tempered(rest, _temperature(rest, sampling))
        chance = sampling.xtc_probability
        kept = {i: (1 - chance) * p + chance * rest.get(i, 0) for i, p in plain.items()}
    return [kept.get(i, 0.0) for i in range(len(probabilities))]


def _apply_cut_offs(kept: dict[int, float], sampling: Sampling) -> dict[int, float]:
    kept = _normalise(dict(list(kept.items())[: sampling.top_k or None]))
    count = tail_free_count(list(kept.values()), sampling.tail_free_z)
    kept = _normalise(dict(list(kept.items())[:count]))
    entropy = _entropy(kept)
    typical = sorted(kept, key=lambda i: abs(-math.log(kept[i]) - entropy))
    kept = _keep_mass(kept, typical, sampling.typical_p)
    kept = _keep_mass(kept, list(kept), sampling.top_p)
    floor = sampling.min_p * max(kept.values())
    return _normalise({i: p for i, p in kept.items() if p >= floor})


def _keep_mass(kept: dict[int, float], order: list[int], mass: float) -> dict[int, float]:
    count = 1 + sum(total < mass for total in accumulate(kept[i] for i in order))
    return _normalise({i: kept[i] for i in sorted(order[:count])})


def _temperature(kept: dict[int, float], sampling: Sampling) -> float:
    spread = sampling.dynamic_temperature_range
    if not spread or len(kept) < 2:
        return sampling.temperature
    low, high = max(0.0, sampling.temperature - spread), sampling.temperature + spread
    uncertainty = _entropy(kept) / math.log(len(kept))
    return low + (high - low) * math.pow(uncertainty, sampling.dynamic_temperature_exponent)


def _tempered(kept: dict[int, float], temperature: float) -> dict[int, float]:
    best, power = max(kept.values()), 1 / max(temperature, 1e-6)
    return _normalise({i: (p / best) ** power for i, p in kept.items()})


def _entropy(kept: dict[int, float]) -> float:
    return -sum(p * math.log(p) for p in kept.values())


def _normalise(kept: dict[int, float]) -> dict[int, float]:
    total = sum(kept.values())
    return {i: p / total for i, p in kept.items()}
