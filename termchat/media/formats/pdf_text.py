"""Gives the text of a PDF's page with what only its layout says: columns, and raised figures."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from pypdfium2 import raw

from termchat.media.formats.result import table
from termchat.media.formats.styles import Style, styled

# PDFium marks a hyphen at the end of a line with one of these, and joins the lines.
_HYPHENS = "\x02\ufffe"
_STRUCK = "\uffff"  # stands on both sides of each struck letter, and is no character itself
_BETWEEN_STRUCK = re.compile(f"{_STRUCK}( ?){_STRUCK}")
_LINE = re.compile(r"(\s*)(\S(?:.*\S)?)")
_WORD = re.compile(rf"(\s*)([^\s{_HYPHENS}]+)[{_HYPHENS}]?")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u06ff]")
_NOT_WHOLE = re.compile(f"[\u0590-\u06ff{_HYPHENS}]")
_WIDEST_PROSE = 0.5
"""The average width of a letter against its height, in a line that has no wide gaps."""
_LEAST_COLUMNS = 3
_FARTHEST_ROW = 5
"""In heights of a line."""
_STRIKE_LEVEL = (0.3, 0.62)
"""Where a rule strikes text out, as a share of the line's height. An underline is lower."""
Box = tuple[float, float, float, float]


class _TextBox(NamedTuple):
    """Some text with its box, and the space before it."""

    text: str
    left: float
    bottom: float
    right: float
    top: float
    space: str = ""

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def overlaps(self, other: "_TextBox") -> bool:
        return self.left < other.right and other.left < self.right

    def is_level_with(self, rule: "_TextBox") -> bool:
        level = (_level(rule) - self.bottom) / (self.height or 1)
        return _STRIKE_LEVEL[0] < level < _STRIKE_LEVEL[1]

    def is_crossed_by(self, rule: "_TextBox") -> bool:
        """A rule that goes far beyond a line, as a chart's grid does, strikes nothing out."""
        within = self.left - self.height < rule.left and rule.right < self.right + self.height
        return within and self.is_level_with(rule)

    def joined(self, other: "_TextBox", text: str) -> "_TextBox":
        left, right = min(self.left, other.left), max(self.right, other.right)
        return _TextBox(self.text + text, left, self.bottom, right, self.top)


def page_text(page: Any, letters: Any, drawn: Iterable[Box]) -> str:
    """`drawn` has the boxes of the page's thin shapes, any of which may strike text out."""
    blocks: list[list[list[_TextBox]]] = []
    left, bottom, right, top = _upright(page.get_rotation(), *page.get_bbox())
    seen = (
        span
        for span in _spans(page, letters, drawn)
        if span.left <= right and span.right >= left and span.bottom <= top and span.top >= bottom
    )
    for line in _lines(seen):
        if blocks and _continues_table(blocks[-1], line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    text = "\n".join(map(_block_text, blocks)).strip()
    text = _BETWEEN_STRUCK.sub(r"\1", text).replace(_STRUCK, "~~")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _spans(page: Any, letters: Any, drawn: Iterable[Box]) -> Iterator[_TextBox]:
    """Yield lines, words or letters: asking where each letter is would take too long."""
    text, count, handle = letters.get_text_range(), letters.count_chars(), letters.raw
    if len(text) != count:  # an index in the text must be the index of its box
        text = "".join(chr(raw.FPDFText_GetUnicode(handle, n) or 0xFFFD) for n in range(count))
    text = text.replace(_STRUCK, "\ufffd")
    turn, rectangle = page.get_rotation(), raw.FS_RECTF()

    def box(index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return _upright(turn, rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)

    def is_one_run(start: int, end: int) -> bool:
        return bool(raw.FPDFText_CountRects(handle, start, end - start) == 1)

    def span(start: int, end: int, space: str) -> _TextBox:
        first, last = box(start), box(end - 1)
        return _TextBox(text[start:end], first[0], first[1], last[2], first[3], space)

    lines = [(line, span(*line.span(2), line[1])) for line in _LINE.finditer(text)]
    prose = [_is_dense(whole) and is_one_run(*line.span(2)) for line, whole in lines]
    shapes = (_TextBox("", *_upright(turn, *each)) for each in drawn)
    rules = sorted((each for each in shapes if each.right - each.left > each.height), key=_level)
    for number, (line, whole) in enumerate(lines):
        low, high = (bisect(rules, edge, key=_level) for edge in (whole.bottom, whole.top))
        strikes = list(filter(whole.is_crossed_by, rules[low:high]))
        # A full row of a table can be as dense as prose, but hardly its neighbours too.
        plain = not (strikes or _NOT_WHOLE.search(whole.text))
        if plain and all(prose[max(0, number - 1) : number + 2]):
            yield whole
            continue
        for word in _WORD.finditer(text, *line.span()):
            (start, end), space = word.span(2), word[1]
            if not (strikes or _RIGHT_TO_LEFT.search(word[2])) and is_one_run(start, end):
                yield span(start, end, space)
                continue
            for place, indices in groupby(range(start, end), box):
                glyph = "".join(text[index] for index in indices)
                # PDFium reverses such a line letter by letter, and so also within a ligature.
                glyph = glyph[::-1] if _RIGHT_TO_LEFT.match(glyph) else glyph
                if any(_strikes(rule, _TextBox(glyph, *place)) for rule in strikes):
                    glyph = f"{_STRUCK}{glyph}{_STRUCK}"
                yield _TextBox(glyph, *place, space)
                space = ""


def _level(rule: _TextBox) -> float:
    return (rule.top + rule.bottom) / 2


def _strikes(rule: _TextBox, letter: _TextBox) -> bool:
    return rule.left < (letter.left + letter.right) / 2 < rule.right and letter.is_level_with(rule)


def _is_dense(line: _TextBox) -> bool:
    return line.right - line.left < _WIDEST_PROSE * line.height * len(line.text)


def _upright(turn: int, left: float, bottom: float, right: float, top: float) -> Box:
    for _ in range(turn // 90):
        left, bottom, right, top = bottom, -right, top, -left
    return left, bottom, right, top


def _lines(spans: Iterator[_TextBox]) -> Iterator[list[_TextBox]]:
    """Yield each line as its cells, which are set apart by gaps wider than any space."""
    line: list[_TextBox] = []
    base = previous = _TextBox("", 0, 0, 0, 0)

    def style_of(span: _TextBox) -> Style | None:
        nonlocal base, previous
        base = base if (style := _script(span, base, previous)) else span
        previous = span
        return style

    was_script = False
    for style, run in groupby(spans, style_of):
        for span in [_as_script(list(run), style)] if style else run:
            height, cell = span.height, line[-1] if line else span
            level = abs(span.bottom - cell.bottom) < height / 2
            if not line or ("\n" in span.space and not style and not (was_script and level)):
                yield from [line] * bool(line)
                line = [span]
            elif span.space and max(span.left - cell.right, cell.left - span.right) > height:
                line.append(span)
            else:
                broken = "\n" in span.space  # PDFium often takes a raised figure for a line
                spaced = span.left - cell.right > height / 8 if broken else bool(span.space)
                line[-1] = cell.joined(span, " " * spaced + span.text)
            was_script = bool(style)
    yield from [line] * bool(line)


def _script(span: _TextBox, base: _TextBox, previous: _TextBox) -> Style | None:
    """Tell whether text is smaller than what it follows, and off its baseline."""
    height = base.height
    if not (0 < span.height < 0.9 * height and abs(span.left - previous.right) < height / 3):
        return None
    rise = (span.bottom - base.bottom) / height
    if 0.22 < rise < 0.8:
        return "raised"
    return "lowered" if -0.6 < rise < -0.02 and base.top - span.top > 0.3 * height else None


def _as_script(spans: list[_TextBox], style: Style) -> _TextBox:
    text = "".join(" " * bool(span.space) + span.text for span in spans).strip()
    return spans[0]._replace(text=styled(text, style), right=spans[-1].right)


def _continues_table(block: list[list[_TextBox]], line: list[_TextBox]) -> bool:
    """A line of one cell continues a table if it is close, as the rest of a wrapped cell is."""
    cell, drop = line[0], abs(block[-1][0].bottom - line[0].bottom)
    if len(block[0]) == 1 or len(line) > 1:
        return len(block[0]) > 1 and drop < _FARTHEST_ROW * cell.height
    row = next(each for each in reversed(block) if len(each) > 1)
    return drop < 2 * cell.height and sum(map(cell.overlaps, row)) <= 1


def _block_text(block: list[list[_TextBox]]) -> str:
    if sum(len(line) > 1 for line in block) > 1 and max(map(len, block)) >= _LEAST_COLUMNS:
        return f"\n{table(_rows(block))}\n"
    return "\n".join(" ".join(cell.text for cell in line) for line in block)


def _rows(block: list[list[_TextBox]]) -> list[list[str]]:
    """Put each cell in the column that it overlaps. The fullest lines set the columns."""
    columns: list[_TextBox] = []
    for cell in (cell for line in sorted(block, key=len, reverse=True) for cell in line):
        shared = [n for n, column in enumerate(columns) if column.overlaps(cell)]
        if not shared:
            columns.append(cell)
        elif len(shared) == 1:
            columns[shared[0]] = columns[shared[0]].joined(cell, "")
    columns.sort(key=lambda column: column.left)
    rows = [[""] * len(columns) for _ in block]
    for row, line in zip(rows, block, strict=True):
        for cell in line:
            row[next((n for n, c in enumerate(columns) if c.overlaps(cell)), 0)] += f" {cell.text}"
    heading, *body = rows
    for n in range(len(columns) - 1):  # a heading set left may not reach figures that are set right
        if not (heading[n + 1] or any(row[n] for row in body)):
            heading[n], heading[n + 1] = "", heading[n]
    return rows
