"""Rectangles of text that are put beside and above each other."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from termchat.ui.maths.nodes import CannotTypesetError

MAX_AREA = 20_000

# The top, the middle and the bottom of each bracket, when it is more than one line tall.
_TALL = {
    "(": "⎛⎜⎝", ")": "⎞⎟⎠", "[": "⎡⎢⎣", "]": "⎤⎥⎦", "{": "⎧⎪⎩", "}": "⎫⎪⎭",
    "⌊": "⎢⎢⎣", "⌋": "⎥⎥⎦", "⌈": "⎡⎢⎢", "⌉": "⎤⎥⎥", "|": "│││", "‖": "║║║",
}  # fmt: skip
_BRACE_POINTS = {"{": "⎨", "}": "⎬"}


class Box(NamedTuple):
    """A rectangle of text, whose lines are all equally wide."""

    lines: tuple[str, ...]
    baseline: int = 0
    """The index of the line that is level with the text beside the box."""

    @property
    def width(self) -> int:
        return cell_len(self.lines[0])

    @property
    def height(self) -> int:
        return len(self.lines)

    def padded(self, width: int, align: str = "c") -> "Box":
        spare = width - self.width
        left = {"l": 0, "c": spare // 2, "r": spare}[align]
        lines = tuple(" " * left + line + " " * (spare - left) for line in self.lines)
        return Box(lines, self.baseline)


def text_box(text: str) -> Box:
    return Box((text,))


def beside(*boxes: Box) -> Box:
    above = max((box.baseline for box in boxes), default=0)
    height = above + max((box.height - box.baseline for box in boxes), default=1)
    _check_area(sum(box.width or 1 for box in boxes), height)
    columns = []
    for box in boxes:
        blank, top = " " * box.width, above - box.baseline
        columns.append([*[blank] * top, *box.lines, *[blank] * (height - top - box.height)])
    return Box(tuple(map("".join, zip(*columns, strict=True))) or ("",), above)


def stacked(boxes: Sequence[Box], main: int | None = None, align: str = "c") -> Box:
    """Stack boxes. The baseline is that of the box at index `main`, or else the middle line."""
    width = max(box.width for box in boxes)
    _check_area(width, sum(box.height for box in boxes))
    lines = tuple(line for box in boxes for line in box.padded(width, align).lines)
    if main is None:
        return Box(lines, (len(lines) - 1) // 2)
    return Box(lines, sum(box.height for box in boxes[:main]) + boxes[main].baseline)


def bracket(character: str, around: Box) -> Box:
    """Draw a bracket as tall as the box that it is around."""
    if around.height == 1 or character not in _TALL:
        return text_box(character)
    top, middle, bottom = tuple(_TALL[character])
    lines = [top, *[middle] * (around.height - 2), bottom]
    if character in _BRACE_POINTS and around.height > 2:
        lines[(around.height - 1) // 2] = _BRACE_POINTS[character]
    return Box(tuple(lines), around.baseline)


def framed(box: Box) -> Box:
    rule = "─" * (box.width + 2)
    return Box((f"┌{rule}┐", *(f"│ {line} │" for line in box.lines), f"└{rule}┘"), box.baseline + 1)


def _check_area(width: int, height: int) -> None:
    if width * height > MAX_AREA:
        raise CannotTypesetError
