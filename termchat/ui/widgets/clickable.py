"""A line of text, parts of which can be clicked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich.cells import cell_len
from textual import events

from termchat.ui.text import Styled
from termchat.ui.widgets.label import Label


@dataclass(frozen=True)
class Hotspot:
    """Some text, and what a click on it does."""

    parts: tuple[Styled, ...]
    act: Callable[[], object]


def hint_spots(
    hints: Iterable[tuple[str, str, Callable[[], object] | None]], width: int = 1000
) -> list[Styled | Hotspot]:
    """Lay out keys with what they do, as many as fit in `width`."""
    pieces: list[Styled | Hotspot] = []
    for key, meaning, act in hints:
        width -= len(key) + len(meaning) + (3 if pieces else 1)
        if width < 0:
            break
        parts: tuple[Styled, ...] = ((key, "$foreground"), (f" {meaning}", "$muted"))
        pieces += ["  " if pieces else "", *([Hotspot(parts, act)] if act else parts)]
    return pieces


def cells(pieces: Iterable[Styled | Hotspot]) -> int:
    return sum(
        cells(piece.parts) if isinstance(piece, Hotspot) else cell_len(_pair(piece)[0])
        for piece in pieces
    )


class ClickableLabel(Label):
    """Underlines the hotspot that the mouse is on."""

    _pieces: tuple[Styled | Hotspot, ...] = ()
    _mouse_x = -1

    def show_pieces(self, *pieces: Styled | Hotspot) -> None:
        self._pieces = pieces
        hovered, parts = self._spot_at(self._mouse_x), list[Styled]()
        for piece in pieces:
            if piece is hovered:
                parts += [(text, f"{style} underline") for text, style in map(_pair, piece.parts)]
            else:
                parts += piece.parts if isinstance(piece, Hotspot) else [piece]
        self.show_text(*parts)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._mouse_x = self._column(event)
        self.show_pieces(*self._pieces)

    def on_leave(self) -> None:
        self._mouse_x = -1
        self.show_pieces(*self._pieces)

    def on_click(self, event: events.Click) -> None:
        if event.button == 1 and (spot := self._spot_at(self._column(event))):
            event.stop()
            self.on_leave()  # a dialog may cover it, and then no Leave comes
            spot.act()

    def _column(self, event: events.MouseEvent) -> int:
        offset = event.get_content_offset(self)
        return -1 if offset is None else offset.x

    def _spot_at(self, x: int) -> Hotspot | None:
        for piece in self._pieces:
            width = cells([piece])
            if 0 <= x < width:
                return piece if isinstance(piece, Hotspot) else None
            x -= width
        return None


def _pair(part: Styled) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part
