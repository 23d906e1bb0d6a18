"""Finds tables in Markdown, and splits their lines into cells without losing any text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock

_DELIMITER_CELL = re.compile(r"[ \t]*:?-+:?[ \t]*")
_BAR = re.compile(r"(?<!\\)\|")
# In code, maths and brackets, a bar is likelier to be text than the edge of a cell.
_ENCLOSED = re.compile(r"`[^`]+`|\$[^\s\d$][^$]*(?<!\s)\$|\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]")


def is_delimiter_row(line: str) -> bool:
    if "|" not in line or line.startswith(("- ", "-\t")):
        return False
    return all(map(_DELIMITER_CELL.fullmatch, _strip_frame(line).split("|")))


def alignments(header: str, delimiter: str) -> list[float]:
    """Return, for each column, the share of its spare room that goes on the left."""
    marks = [cell.strip() for cell in _strip_frame(delimiter).split("|")]
    shares = [(0.5 if mark[0] == ":" else 1.0) * mark.endswith(":") for mark in marks]
    doubts = [doubt for doubt, _ in _bars(_strip_frame(header))]
    # Models miscount the delimiter row more often than the header.
    columns = 1 + doubts.count(min(min(doubts, default=0), 1))
    return shares + [0.0] * (columns - len(shares))


def cells(line: str, count: int) -> list[str]:
    """Split a line into `count` cells. Of too many bars, the least like edges stay in the text."""
    text = _strip_frame(line)
    edges = sorted(index for _, index in sorted(_bars(text))[: count - 1])
    ranges = zip([-1, *edges], [*edges, len(text)], strict=True)
    found = [text[start + 1 : end].strip() for start, end in ranges]
    return found + [""] * (count - len(found))


def is_whole_row(line: str, count: int) -> bool:
    return line.endswith("|") and len(_BAR.findall(_strip_frame(line))) >= count - 1


def _strip_frame(line: str) -> str:
    line = line.strip().removeprefix("|")
    return line if line.endswith("\\|") else line.removesuffix("|")


def _bars(text: str) -> list[tuple[int, int]]:
    """Return for each bar how unlike a cell's edge it is, from 0 to 3, and its index."""
    enclosed = {index for match in _ENCLOSED.finditer(text) for index in range(*match.span())}
    bars = []
    for index in (bar.start() for bar in _BAR.finditer(text)):
        spaced = not (text[index - 1 : index] + text[index + 1 : index + 2]).strip()
        bars.append((2 * (index in enclosed) + (not spaced), index))
    return bars


def source_line(state: "StateBlock", number: int) -> str:
    """Return a line without its indent, or the marks of the quotes and lists around it."""
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def table(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Match a table. This block rule's token has the lines as content, to be split later."""

    def line(number: int) -> str:
        """Return a line, or nothing if it is indented too little or too much to be in the table."""
        if number >= end or not 0 <= state.sCount[number] - state.blkIndent < 4:
            return ""
        return source_line(state, number).strip()

    if "|" not in (header := line(start)) or not is_delimiter_row(delimiter := line(start + 1)):
        return False
    framed = len(header) > 1 and header[0] == header[-1] == "|"
    counts = {len(_BAR.findall(_strip_frame(each))) for each in (header, delimiter)}
    if header == "|" or not (framed or len(counts) == 1):
        return False
    if silent:
        return True
    other_blocks = state.md.block.ruler.getRules("blockquote")
    outer, state.parentType = state.parentType, "table"
    stop = start + 2
    while "|" in line(stop) and not any(rule(state, stop, end, True) for rule in other_blocks):
        stop += 1
    state.parentType, state.line = outer, stop
    token = state.push("table", "table", 0)
    token.content, token.map = "\n".join(map(line, range(start, stop))), [start, stop]
    return True
