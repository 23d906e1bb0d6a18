"""Lays out a user's text, with each long paste folded to one row."""

from collections.abc import Hashable

from termchat.core.message import Message
from termchat.core.text import one_line
from termchat.ui.composer.state.pastes import paste_size
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of

_BAR = Span("│ ", "border")


def rows_with_pastes(
    message: Message, column: Column, toggle: Hashable, *, unfolded: bool
) -> list[Row]:
    """Lay out a message that has pastes. `toggle` is what a click on a paste's row asks for."""
    rows, at = [], 0
    for start, end in message.pasted:
        paste = message.text[start:end]
        rows += _plain(message.text[at:start], column)
        label = f"{'▾' if unfolded else '▸'} Pasted {paste_size(paste)}"
        spans = [Span(shorten(label, column.width), "accent", toggle)]
        if not unfolded and (room := column.width - width_of(spans)) > 2:
            first_line = one_line(paste.lstrip().partition("\n")[0])
            spans.append(Span(shorten(f"  {first_line}", room), "muted", toggle))
        rows.append(column.decoration(*spans))
        if unfolded:
            rows += _plain(paste, column.indented(_BAR))
        at = end
    return rows + _plain(message.text[at:].lstrip(" "), column)


def _plain(text: str, column: Column) -> list[Row]:
    text = text.rstrip().lstrip("\r\n")
    return PlainRenderer(column).render(text) if text else []
