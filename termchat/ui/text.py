"""Builds what widgets show. Every string that passes through stays text, never markup."""

from rich.cells import cell_len, set_cell_size
from textual.content import Content

from termchat.core.text import printable

Styled = str | tuple[str, str]
"""Some text, with a style or without."""


def styled(*parts: Styled) -> Content:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Content.assemble(*((printable(text).expandtabs(4), style) for text, style in pairs))


def fitted(text: str, width: int) -> str:
    """Cut or pad text to one line of exactly `width` cells."""
    text = printable(text[: 4 * max(width, 0) + 1]).replace("\n", "↵").replace("\t", " ")
    if cell_len(text) > width > 0:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, max(width, 0))


def tail(text: str, width: int) -> str:
    """Keep the end of a path or a sentence, in at most `width` characters."""
    return text if len(text) <= width else "…" + text[len(text) - max(width - 1, 0) :]


def bar(fraction: float, width: int) -> str:
    """Draw a bar in eighths of a cell, padded to `width`."""
    whole, eighths = divmod(round(max(0, min(fraction, 1)) * width * 8), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[eighths])[:width].ljust(width)


def meter(fraction: float, width: int, style: str = "$primary") -> list[Styled]:
    full = round(max(0, min(fraction, 1)) * width)
    return [("█" * full, style), ("░" * (width - full), "$muted")]


def percent(p: float) -> str:
    return "<1%" if 0 < p < 0.005 else f"{p:.0%}"


def token_label(token: str) -> str:
    """Make a token's white space visible."""
    return token.replace(" ", "·").replace("\n", "↵").replace("\t", "→") or "∅"
