"""Draws a window on the branch, repainting only the lines that changed."""

import asyncio
import re
import sys

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import work
from textual.geometry import Offset, Region, Size
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from termchat.core.message import Attachment
from termchat.core.text import printable
from termchat.ui.markdown.rows import Row, Span, width_of
from termchat.ui.themes.palette import Palette
from termchat.ui.transcript.attachments import Locate, load_thumbnail
from termchat.ui.transcript.branch_layout import BranchLayout, RowPosition
from termchat.ui.transcript.message_view import MessageView
from termchat.ui.transcript.painter import LEFT_MARGIN, RIGHT_MARGIN, Line, Mark, Painter
from termchat.ui.transcript.selection import Point, TextRange, matches, text_of
from termchat.ui.transcript.viewport import Viewport

_TYPICAL_HEIGHT = 24
# Textual wants one number for a selection's line. It only ever compares them.
_LINES_PER_MESSAGE = 2**32
_BLANK = Line(Row())


class Canvas(Widget):
    """The drawing half of the transcript.

    Give it no CSS border or padding: it hands its strips to the compositor as they are. It is not
    a ScrollView, since each change to a virtual size lays out the whole screen.
    """

    DEFAULT_CSS = "Canvas { width: 1fr; height: 1fr; }"

    def __init__(self, palette: Palette, locate: Locate, *, id: str | None = None) -> None:  # noqa: A002
        super().__init__(id=id)
        self.auto_links = False
        self._palette = palette
        self._branch = BranchLayout(locate, self._request_thumbnail)
        self._viewport = Viewport(self._branch, _TYPICAL_HEIGHT)
        self._cursor: int | None = None
        self._mouse_y: int | None = None
        self._pattern: re.Pattern[str] | None = None
        self._placeholder = Text()
        self._painter: Painter | None = None
        self._drawn_size = Size(0, 0)
        self._drawn: list[Line] = []
        self._positions: list[RowPosition] = []
        self._wanted_thumbnails: list[tuple[MessageView, Attachment]] = []
        self._decoding = asyncio.Lock()

    def set_palette(self, palette: Palette) -> None:
        self._palette = palette
        self._painter = None
        self.refresh()

    def set_placeholder(self, text: Text) -> None:
        """Set the text that is shown, centred, while there are no messages."""
        self._placeholder = text
        self._redraw()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._fit()
        if self._painter is None:
            width = self._drawn_size.width
            self._painter = Painter(self._palette, width, no_colour=self.app.no_color)
        strips = [self._painter.paint(line) for line in self._drawn[crop.y : crop.bottom]]
        for line_filter in self.get_line_filters():
            background = self.background_colors[1]
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        if crop.width != self._drawn_size.width:
            strips = [strip.crop(crop.x, crop.right) for strip in strips]
        return strips

    def render_line(self, y: int) -> Strip:
        """Tell the screen which character is under the mouse. This strip is never drawn."""
        if y >= len(self._positions):
            position, row = RowPosition(len(self._branch), 0), Row()
        else:
            position, row = self._positions[y], self._drawn[y].row
        indent = LEFT_MARGIN + width_of(row.lead)
        offset = _offset(Point(position, -indent))
        return Strip([Segment(" " * indent + row.text, Style.from_meta({"offset": (*offset,)}))])

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        text_range = self._text_range(selection)
        return (text_of(text_range, self._branch), "\n") if text_range else None

    def selection_updated(self, selection: Selection | None) -> None:
        self._redraw()

    def on_resize(self) -> None:
        self._fit()

    def _select(self, text_range: TextRange | None) -> None:
        if text_range:
            self.screen.selections = {self: Selection(*map(_offset, text_range))}
        elif self._drawn and self.text_selection:
            self.screen.clear_selection()

    def _text_range(self, selection: Selection | None) -> TextRange | None:
        """Convert a selection. An open end, from a drag out of the widget, is the window's edge."""
        if selection is None or not self._positions:
            return None
        top = Point(self._positions[0], -1)
        bottom = Point(self._positions[-1], sys.maxsize)
        start = top if selection.start is None else _point(selection.start)
        return TextRange(start, bottom if selection.end is None else _point(selection.end))

    def _fit(self) -> None:
        size = self.outer_size
        if size == self._drawn_size:
            return
        if size.width != self._drawn_size.width:
            self._rewrap(max(size.width - LEFT_MARGIN - RIGHT_MARGIN, 1))
        self._drawn_size = size
        self._viewport.height = max(size.height, 1)
        self._drawn = self._compose_lines()

    def _rewrap(self, width: int) -> None:
        self._painter = None
        self._select(None)
        if self._viewport.following or not self._branch:
            self._branch.width = width
            return
        index, row = self._viewport.top()
        share = row / self._branch.height(index)
        self._branch.width = width
        self._viewport.move_to(RowPosition(index, round(share * self._branch.height(index))))

    def _redraw(self) -> None:
        if not self._drawn or not self.is_attached:
            return
        before, self._drawn = self._drawn, self._compose_lines()
        changed = [y for y, line in enumerate(self._drawn) if line != before[y]]
        if changed:
            self.refresh(
                Region(0, changed[0], self._drawn_size.width, changed[-1] - changed[0] + 1)
            )

    def _compose_lines(self) -> list[Line]:
        visible = self._viewport.visible()
        self._positions = [RowPosition(index, row) for index, rows in visible for row in rows]
        self._branch.pointed_at = (self._cursor if self.has_focus else None, self._hovered())
        selected = self._text_range(self.text_selection)
        lines = [line for part in visible for line in self._message_lines(*part, selected)]
        lines = lines or self._placeholder_lines()
        height = self._drawn_size.height
        lines = (lines + [_BLANK] * height)[:height]
        for y in self._thumb():
            lines[y] = lines[y]._replace(thumb=True)
        return lines

    def _hovered(self) -> int | None:
        """Return the index of the message under the mouse."""
        y, positions = self._mouse_y, self._positions
        return positions[y].message if y is not None and 0 <= y < len(positions) else None

    def _message_lines(self, index: int, numbers: range, selected: TextRange | None) -> list[Line]:
        view = self._branch.view(index)
        marks: dict[int, tuple[Mark, ...]] = {}
        if self._pattern:
            # Search one row beyond each edge too, for a match that was wrapped across it.
            first = max(numbers.start - 1, 0)
            for number, *span in matches(self._pattern, view.rows[first : numbers.stop + 1]):
                marks[first + number] = (*marks.get(first + number, ()), Mark("match", *span))
        if selected:
            for number in numbers:
                if covered := selected.within(RowPosition(index, number), view.rows[number]):
                    marks[number] = (*marks.get(number, ()), Mark("selection", *covered))
        cursor = view.own_rows if index == self._cursor and self.has_focus else ()
        return [Line(view.rows[n], n in cursor, marks.get(n, ())) for n in numbers]

    def _placeholder_lines(self) -> list[Line]:
        console, width = self.app.console, self._branch.width
        lines = []
        for text in self._placeholder.wrap(console, width, justify="center"):
            spans = [
                Span(printable(part.text), str(part.style or "")) for part in text.render(console)
            ]
            lines.append(Line(Row(tuple(spans))))
        return [_BLANK] * ((self._drawn_size.height - len(lines)) // 2) + lines

    def _thumb(self) -> range:
        """Return the lines of the scrollbar's thumb, which is hidden while the end is in view."""
        height = self._drawn_size.height
        if self._viewport.following or not height:
            return range(0)
        above = self._branch.fraction_above(self._positions[0])
        shown = self._branch.fraction_above(self._positions[-1]) - above
        length = max(round(shown * height), 1)
        start = round((height - length) * above / (1 - shown))
        return range(start, start + length)

    def _request_thumbnail(self, view: MessageView, file: Attachment) -> None:
        self._wanted_thumbnails.append((view, file))
        self._load_thumbnail()

    @work(group="thumbnails")
    async def _load_thumbnail(self) -> None:
        async with self._decoding:  # one photo at a time bounds the memory
            view, file = self._wanted_thumbnails.pop()  # the newest is likeliest to be in view
            view.set_thumbnail(file, await asyncio.to_thread(load_thumbnail, file))
        self._redraw()


def _offset(point: Point) -> Offset:
    return Offset(point.character, point.position.message * _LINES_PER_MESSAGE + point.position.row)


def _point(offset: Offset) -> Point:
    return Point(RowPosition(*divmod(offset.y, _LINES_PER_MESSAGE)), offset.x)
