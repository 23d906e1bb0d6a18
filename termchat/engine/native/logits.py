"""Does arithmetic on a row of logits, without whole sorts or copies, as it runs for every token."""

import numpy as np
import numpy.typing as npt

from termchat.core.errors import TermchatError

Logits = npt.NDArray[np.float32]
FEW = 256
"""The most values for which `largest` is much quicker than a sort."""


def largest(logits: Logits, count: int) -> npt.NDArray[np.intp]:
    """Return the indices of the largest values in order, several times faster than argpartition."""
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
    """Return the softmax of `logits` at `tokens`, whose first must be the likeliest of all."""
    np.subtract(logits, logits[tokens[0]], out=scratch)
    np.exp(scratch, out=scratch)
    return list((scratch[tokens] / scratch.sum()).tolist())
