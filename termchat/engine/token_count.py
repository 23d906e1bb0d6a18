"""Counts the tokens of a text that may be far too long to tokenize whole."""

from collections.abc import Callable, Sized

_PIECE = 2**14
_MOST_PIECES = 64


def count_tokens(text: str, tokenize: Callable[[str], Sized]) -> int:
    """Counted in pieces. Above a million characters, estimated from evenly spread ones."""
    starts = range(0, len(text), _PIECE)
    pieces = [text[at : at + _PIECE] for at in starts[:: len(starts) // _MOST_PIECES + 1]]
    tokens = sum(len(tokenize(piece)) for piece in pieces)
    return round(tokens * len(text) / sum(map(len, pieces))) if text else 0
