"""Gives a pull the engine's quantiser, which loads only if there is a checkpoint to import."""

from functools import partial
from typing import TYPE_CHECKING

from termchat.models.pull import get_model

if TYPE_CHECKING:
    from termchat.models.importer.tensors import Bytes, Floats


def _quantise(rows: "Floats", number_format: int) -> "Bytes":
    from termchat.engine.quantising import quantise

    return quantise(rows, number_format)


pull = partial(get_model, quantise=_quantise)
