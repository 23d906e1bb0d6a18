"""Prepares a reply's source for reading: the text around a passage, or a query's table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from rich.cells import cell_len, set_cell_size

from termchat.core.message import DocumentPart
from termchat.core.passages import Passage, ReadingPart, Section
from termchat.media.sections import sections_of
from termchat.retrieval.places import find_passage
from termchat.tables.grids import markdown_rows

_AROUND = 6000
_GAP = "   "


@dataclass(frozen=True)
class Surroundings:
    before: str = ""
    after: str = ""
    remark: str = ""
    """Why there is no text around the passage."""


def surroundings(
    passage: Passage, reading: ReadingPart, documents: Sequence[DocumentPart]
) -> Surroundings:
    """Look in the stored copies of `documents`. It is slow for a large one: use a thread."""
    if reading.mode in ("query", "folder"):
        return Surroundings()
    if reading.mode == "parts":
        return Surroundings(remark="The model's own note on this part, not the document's text.")
    for document in reversed(documents):
        sections = sections_of(document) if document.name in reading.documents else ()
        if found := find_passage(sections, passage):
            number, start, stop = found
            text, name = sections[number].text, passage.name
            before = _joined(reversed(sections[:number]), name)[::-1]
            before.append(_heading(sections[number]) + text[max(0, start - _AROUND - 1) : start])
            after = [text[stop:][: _AROUND + 1]]
            after += _joined(sections[number + 1 :], name)
            return Surroundings(_end_of("\n\n".join(before)), _start_of("\n\n".join(after)))
    return Surroundings(remark="The document is missing or has changed, so this is all there is.")


def as_table(text: str, width: int) -> str:
    """Align the result under a query. If it is too wide for that, each row becomes a list."""
    blocks = text.split("\n\n")
    if len(blocks) < 2 or not (rows := list(markdown_rows(blocks[1]))):
        return text
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=False)]
    if sum(widths) + len(_GAP) * (len(widths) - 1) <= width:
        rows.insert(1, ["─" * each for each in widths])
        blocks[1] = "\n".join(_GAP.join(map(set_cell_size, row, widths)).rstrip() for row in rows)
    else:
        blocks[1:2] = ["\n".join(map("{}: {}".format, rows[0], row)) for row in rows[1:]]
    return "\n\n".join(blocks)


def _joined(sections: Iterable[Section], name: str) -> list[str]:
    """List the nearest sections of the same file, as far as they are shown."""
    texts: list[str] = []
    for section in takewhile(lambda each: each.name == name, sections):
        if sum(map(len, texts)) > _AROUND:
            break
        texts.append(_heading(section) + section.text)
    return texts


def _heading(section: Section) -> str:
    return f"── {section.where} ──\n" if section.where else ""


def _end_of(text: str) -> str:
    return text if len(text) <= _AROUND else "…" + text[-_AROUND:]


def _start_of(text: str) -> str:
    return text if len(text) <= _AROUND else text[:_AROUND] + "…"
