"""Turns rows into the strips that Textual draws."""

from functools import lru_cache
from typing import Literal, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from termchat.ui.markdown.rows import Row, Span, split_spans
from termchat.ui.themes.palette import Palette

LEFT_MARGIN = 2
RIGHT_MARGIN = 2


class Mark(NamedTuple):
    """A highlighted range of characters on one row."""

    kind: Literal["match", "selection"]
    start: int
    end: int


class Line(NamedTuple):
    """All that is drawn on one line of the window."""

    row: Row
    cursor: bool = False
    marks: tuple[Mark, ...] = ()
    thumb: bool = False


class Painter:
    """Turns lines into strips, and caches them so that scrolling renders nothing twice."""

    def __init__(self, palette: Palette, width: int, *, no_colour: bool) -> None:
        self._colours = palette.colours()
        self._width = width
        shaded = not no_colour and palette.selection != "default"
        self._mark_styles = {
            "match": "reverse bold underline" if no_colour else "reverse warning",
            "selection": "not reverse text on selection" if shaded else "reverse text",
        }
        self._style = lru_cache(1024)(self._resolve)
        self.paint = lru_cache(256)(self._paint)

    def _resolve(self, style: str) -> Style:
        words = f"text on background {style}".split()
        return Style.parse(" ".join([self._colours.get(word, word) for word in words]))

    def _paint(self, line: Line) -> Strip:
        row, style = line.row, self._style
        spans = row.spans
        for mark in line.marks:
            spans = self._marked(spans, mark)
        segments = [
            Segment("▌ " if line.cursor else "  ", style("accent")),
            *[Segment(span.text, style(span.style)) for span in row.lead if span.text],
            *[Segment(span.text, style(f"{row.fill} {span.style}")) for span in spans],
        ]
        margin = min(RIGHT_MARGIN, self._width)
        segments = Segment.adjust_line_length(segments, self._width - margin, style(row.fill))
        segments.append(Segment((" │" if line.thumb else "  ")[:margin], style("muted")))
        return Strip(segments, self._width)

    def _marked(self, spans: tuple[Span, ...], mark: Mark) -> tuple[Span, ...]:
        length = sum(len(span.text) for span in spans)
        start, end = min(mark.start, length), min(mark.end, length)
        before, within, after = split_spans(spans, [(0, start), (start, end), (end, length)])
        added = self._mark_styles[mark.kind]
        return (*before, *[Span(span.text, f"{span.style} {added}") for span in within], *after)
