"""Names places in a document for people, and finds a passage's place again."""

import re
from collections.abc import Sequence

from termchat.core.passages import Passage
from termchat.media.sections import Section

_NUMBERED = re.compile(r"(p\.|line|slide)s? (\d+)(?:-(\d+))?")
_THROUGH = " to "


def place_of(section: Section, start: int, stop: int, lines_before: int | None = None) -> str:
    """Name a place, such as `p. 12` or `lines 40-72`. `lines_before` saves counting those."""
    if not section.first_line:
        return section.where
    before = section.text.count("\n", 0, start) if lines_before is None else lines_before
    first = section.first_line + before
    last = first + section.text.count("\n", start, stop)
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    return f"{section.where}, {lines}" if section.where else lines


def span_of(first: Passage, last: Passage, document: str) -> tuple[str, str]:
    """Return the name and the place of all that lies from one passage to another."""
    if first.name != last.name:
        start = first.where.split(_THROUGH)[0] if first.name == document else first.name
        end = last.where.split(_THROUGH)[-1] if last.name == document else last.name
        return document, start + _THROUGH + end
    if first.where == last.where:
        return first.name, first.where
    low, high = _NUMBERED.fullmatch(first.where), _NUMBERED.fullmatch(last.where)
    if low and high and low[1] == high[1]:
        unit = low[1] if low[1] == "p." else f"{low[1]}s"
        return first.name, f"{unit} {low[2]}-{high[3] or high[2]}"
    ends = first.where.split(_THROUGH)[0], last.where.split(_THROUGH)[-1]
    return first.name, _THROUGH.join(filter(None, ends))


def find_passage(sections: Sequence[Section], passage: Passage) -> tuple[int, int] | None:
    """Find a passage's section number and offset. Its place tells repeated text apart."""
    found = None
    for number, section in enumerate(sections):
        text, lines, counted = section.text, 0, 0
        start = text.find(passage.text) if section.name == passage.name and passage.text else -1
        while start >= 0:
            lines, counted = lines + text.count("\n", counted, start), start
            if place_of(section, start, start + len(passage.text), lines) == passage.where:
                return number, start
            found, start = found or (number, start), text.find(passage.text, start + 1)
    return found
