"""Defines units, the text tokens and image tiles that a context holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from termchat.core.text import common_prefix


class Tile(NamedTuple):
    """A part of an image that is encoded in one pass, and can only be kept or dropped whole."""

    image: str
    number: int
    cells: int
    positions: int
    """How many positions it takes, which under M-RoPE is fewer than its cells."""


Unit = int | Tile
"""A text token or a tile."""
Spelling = Callable[[Unit], bytes | None]
"""Gives the bytes of an ordinary token, and None for a control token or a tile."""


def cells(units: Sequence[Unit]) -> int:
    return sum(unit.cells if isinstance(unit, Tile) else 1 for unit in units)


def positions(units: Sequence[Unit]) -> int:
    return sum(unit.positions if isinstance(unit, Tile) else 1 for unit in units)


def realign(wanted: Sequence[Unit], held: Sequence[Unit], spell: Spelling) -> list[Unit]:
    """Return `wanted`, split into tokens as in `held` wherever both spell the same text.

    A model may sample `un` + `able` where the tokenizer would give `unable`. Keeping its own split
    lets the prefix run on through the reply.
    """
    w = h = 0
    while True:
        same = common_prefix(wanted[w:], held[h:])
        w, h = w + same, h + same
        rejoined = _rejoin(wanted, w, held, h, spell)
        if rejoined is None:
            return [*held[:h], *wanted[w:]]
        w, h = rejoined


def _rejoin(
    wanted: Sequence[Unit], w: int, held: Sequence[Unit], h: int, spell: Spelling
) -> tuple[int, int] | None:
    """Find where the two next reach a token boundary together, having spelt the same text."""
    ours = theirs = b""
    while not ours or ours != theirs:
        if len(ours) <= len(theirs):
            piece = spell(wanted[w]) if w < len(wanted) else None
            ours, w = ours + (piece or b""), w + 1
        else:
            piece = spell(held[h]) if h < len(held) else None
            theirs, h = theirs + (piece or b""), h + 1
        if not piece or not (ours.startswith(theirs) or theirs.startswith(ours)):
            return None
    return w, h
