"""The ways to typeset a formula: on one line, or displayed over several."""

from functools import lru_cache

from termchat.ui.maths.display import display_lines
from termchat.ui.maths.linear import linear
from termchat.ui.maths.nodes import CannotTypesetError
from termchat.ui.maths.parser import parse_formula

MAX_LENGTH = 4000


@lru_cache(512)
def inline_maths(source: str) -> str | None:
    """Return the formula on one line, or None if it has to be shown as its source."""
    if len(source) > MAX_LENGTH:
        return None
    try:
        return linear(parse_formula(source)).strip() or None
    except CannotTypesetError:
        return None


@lru_cache(128)
def display_maths(source: str, width: int) -> tuple[str, ...]:
    """Draw a formula that `inline_maths` accepts. The caller wraps any line that is too wide."""
    nodes = parse_formula(source)
    try:
        return tuple(display_lines(nodes, width))
    except CannotTypesetError:
        return (linear(nodes),)
