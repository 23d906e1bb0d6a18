"""A piece of text on the screen."""

from textual.widgets import Static

from termchat.ui.text import Styled, styled


class Label(Static):
    ALLOW_SELECT = False

    def __init__(self, *parts: Styled, id: str | None = None, classes: str = "") -> None:  # noqa: A002
        super().__init__(styled(*parts), id=id, classes=classes, markup=False)
        self._parts = parts

    def show_text(self, *parts: Styled) -> None:
        """Redraw only on a change, and lay the screen out again only if the size may change."""
        if parts != self._parts:
            self._parts = parts
            sizes = (self.styles.width, self.styles.height)
            self.update(styled(*parts), layout=any(size and size.is_auto for size in sizes))
