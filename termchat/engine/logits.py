"""Arithmetic on a row of logits. It runs for every token, so it avoids whole sorts and copies."""

import numpy as np
import numpy.typing as npt

from termchat.core.errors import TermchatError

Logits = npt.NDArray[np.float32]
FEW = 256
"""The most values for which `largest` is much quicker than a sort."""


def largest(logits: Logits, count: int) -> npt.NDArray[np.intp]:
    """The indices of the largest values, in order. Several times faster than `argpartition`."""
    floor = -np.inf
    if len(logits) >= FEW >= count:
        # At least `count` values reach the count-th largest of the groups' maxima.
        maxima = logits[: len(logits) - len(logits) % FEW].reshape(-1, FEW).max(axis=0)
        maxima.sort()
        floor = maxima[-count]
    above = (logits >= floor).nonzero()[0]
    if not len(above):
        raise TermchatError(
            "model", "The model computes NaN: its file may be damaged. Pull it again."
        )
    return above[(-logits[above]).argsort(kind="stable")[:count]]


def softmax_at(logits: Logits, tokens: list[int], scratch: Logits) -> list[float]:
    """The softmax of `logits` at `tokens`, of which the first must be the likeliest of all."""
    np.subtract(logits, logits[tokens[0]], out=scratch)
    np.exp(scratch, out=scratch)
    return list((scratch[tokens] / scratch.sum()).tolist())
