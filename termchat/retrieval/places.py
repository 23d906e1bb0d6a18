"""Names places in a document for people, and finds a passage's place again."""

import re
from collections.abc import Sequence

from termchat.core.passages import Passage, Section
from termchat.tables.grids import header_above

_NUMBERED = re.compile(r"(p\.|line|slide)s? (\d+)(?:-(\d+))?")
_THROUGH = " to "
_HEADER_LINES = 3


def passage_at(section: Section, start: int, stop: int, lines_before: int | None = None) -> Passage:
    """Cut a passage out of a section. One from within a table gets its header."""
    text = header_above(section, start) + section.text[start:stop]
    return Passage(section.name, _place_of(section, start, stop, lines_before), text)


def _place_of(section: Section, start: int, stop: int, lines_before: int | None) -> str:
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


def find_passage(sections: Sequence[Section], passage: Passage) -> tuple[int, int, int] | None:
    """Find a passage's section number, start and end. Its place tells repeated text apart."""
    found = None
    for lines_added in range(_HEADER_LINES + 1):
        own = passage.text.split("\n", lines_added)[-1]
        for number, section in enumerate(sections):
            text, lines, counted = section.text, 0, 0
            start = text.find(own) if section.name == passage.name and own else -1
            while start >= 0:
                lines, counted = lines + text.count("\n", counted, start), start
                place = number, start, start + len(own)
                if (there := passage_at(section, *place[1:], lines)) == passage:
                    return place
                if passage.text in (own, there.text):
                    found = found or place
                start = text.find(own, start + 1)
    return found
