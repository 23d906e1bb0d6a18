"""The token inspector: why the model said it, and what else it might have said."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import clamp
from textual.widget import Widget

from termchat.core.message import Usage
from termchat.core.protocol import TokenProbability
from termchat.core.text import printable
from termchat.ui.chat.state.inspection import Inspection
from termchat.ui.dialogs.base import Dialog
from termchat.ui.text import Styled, bar, fitted, percent, styled, token_label
from termchat.ui.transcript.labels import short_model
from termchat.ui.widgets.label import Label
from termchat.ui.widgets.rows import RowList

_SHADES = ((0.8, ""), (0.4, "$success"), (0.1, "$warning"), (0.0, "underline $error"))
_DOUBTFUL = 0.4
_TOKEN_WIDTH = 18


def _shade(p: float) -> str:
    return next((style for floor, style in _SHADES if p >= floor), "")


def _labels(tokens: Sequence[TokenProbability]) -> list[str]:
    """Label each token. Indentation at a token's end goes to the next, which starts the line."""
    labels, indent = [], ""
    for token in tokens:
        text = printable(token.token).replace("\t", "    ")
        kept = text.rstrip(" ") if text.rstrip(" ").endswith("\n") else text
        labels.append(indent + kept.replace("\n", "↵"))
        indent = text[len(kept) :]
    return labels


class TokenText(Widget):
    """The reply, shaded by probability. Only the lines around the cursor are drawn."""

    ALLOW_SELECT = False

    def __init__(self, tokens: Sequence[TokenProbability], clicked: Callable[[int], None]) -> None:
        super().__init__()
        self._tokens, self._labels, self._clicked = tokens, _labels(tokens), clicked
        self.cursor = 0
        self._starts = [0, len(tokens)]
        self._top = 0

    def on_resize(self) -> None:
        self._starts, used = [0], 0
        for index, width in enumerate(map(cell_len, self._labels)):
            if used and (used + width > self.size.width or "\n" in self._tokens[index - 1].token):
                self._starts.append(index)
                used = 0
            used += width
        self._starts.append(len(self._tokens))
        self.refresh()

    def render(self) -> Content:
        line = bisect_right(self._starts, self.cursor) - 1
        self._top = max(0, clamp(self._top, line - self.size.height + 1, line))
        parts: list[Styled] = []
        for row in range(self._top, min(self._top + self.size.height, len(self._starts) - 1)):
            for index in range(self._starts[row], self._starts[row + 1]):
                token = self._tokens[index]
                cursor = " bold reverse" if index == self.cursor else ""
                parts.append((self._labels[index], (_shade(token.p) + cursor).strip()))
            parts.append("\n")
        return styled(*parts)

    def on_click(self, event: events.Click) -> None:
        row, x = self._top + event.y, event.x
        if row < len(self._starts) - 1:
            for index in range(self._starts[row], self._starts[row + 1]):
                if (x := x - cell_len(self._labels[index])) < 0:
                    self._clicked(index)
                    return


class Inspector(Dialog[tuple[int, int]]):
    """Gives a token's index, and that of the alternative to continue from."""

    HINTS = (
        ("←→", "token"),
        ("Tab", "next doubt"),
        ("↑↓", "alternative"),
        ("Enter", "go on from it"),
    )

    def __init__(self, inspection: Inspection, usage: Usage | None) -> None:
        title = f"Tokens, by {short_model(inspection.model)}"
        if usage:
            title += f" · prompt of {usage.prompt_tokens:,}, {usage.cached_tokens:,} cached"
        super().__init__(title)
        self._tokens = inspection.tokens
        self._text = TokenText(self._tokens, self._move_to)
        self._summary = Label(id="legend")
        self.rows: RowList[tuple[str, float]] = RowList(self._describe)

    def content(self) -> ComposeResult:
        yield self._text
        yield self._summary
        yield self.rows

    def on_mount(self) -> None:
        self._move_to(0)

    def pressed(self, key: str) -> bool:
        at, count = self._text.cursor, len(self._tokens)
        moves = {"left": at - 1, "right": at + 1, "home": 0, "end": count - 1}
        if key in moves:
            self._move_to(moves[key])
        elif key in ("tab", "shift+tab"):
            ahead = range(at + 1, count) if key == "tab" else range(at - 1, -1, -1)
            self._move_to(next((i for i in ahead if self._tokens[i].p < _DOUBTFUL), at))
        elif key == "enter":
            self.on_row_list_chosen()
        else:
            return self.rows.press(key) or super().pressed(key)
        return True

    def on_row_list_chosen(self) -> None:
        if self.rows.current and "\ufffd" in self.rows.current[0]:
            self.notify("That token is only part of a character. Choose another.")
        elif self.rows.current:
            self.finish((self._text.cursor, self.rows.index))

    def _move_to(self, index: int) -> None:
        self._text.cursor = index = clamp(index, 0, len(self._tokens) - 1)
        self._text.refresh()
        token = self._tokens[index]
        self.rows.show(
            token.top, next((i for i, (_, p) in enumerate(token.top) if p == token.p), 0)
        )
        self._summary.show_text(
            (f"{token_label(token.token)} ", "bold"),
            (percent(token.p), _shade(token.p)),
            (f" · token {index + 1} of {len(self._tokens)}    ", "$muted"),
            *(part for floor, style in _SHADES for part in ((f"≥{floor:.0%}", style), " ")),
        )

    def _describe(self, item: tuple[str, float], width: int) -> Sequence[Styled]:
        text, p = item
        taken = p == self._tokens[self._text.cursor].p
        return [
            (fitted(token_label(text), _TOKEN_WIDTH), "bold" if taken else ""),
            (percent(p).rjust(5) + " ", "$muted"),
            (bar(p, max(width - _TOKEN_WIDTH - 6, 1)), "$primary" if taken else "$assistant"),
        ]
