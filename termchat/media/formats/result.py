"""What the extraction of a document gives."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field


class UnreadableError(Exception):
    """A file cannot be extracted. The argument is a sentence that lacks only the file's name."""


@dataclass
class Piece:
    """A page, slide, sheet, cell or chapter."""

    where: str
    text: str
    answers: str = ""
    """What was filled in on a page of a form."""
    exact: str = ""
    """A sheet's table with every digit of its numbers, where the text shows them rounded."""


@dataclass
class Extracted:
    """A document's text, with any pictures that were asked for."""

    pieces: list[Piece] = field(default_factory=list)
    unit: str = ""
    """What a range counts, where the pieces are numbered: `page`, `slide` or `cell`."""
    total: int = 0
    """How many of those the document has, whatever range was read."""
    pictures: dict[str, bytes] = field(default_factory=dict)
    """The pictures that were asked for, by the labels of their markers."""


def table(rows: Iterable[Iterable[str]], gaps: Container[int] = ()) -> str:
    """Write rows as a Markdown table, without the empty columns, or empty rows but for `gaps`."""
    cells = [{n: " ".join(c.split()) for n, c in enumerate(row) if c.strip()} for row in rows]
    columns = sorted(set().union(*cells))
    lines = [
        "| " + " | ".join(row.get(n, "").replace("|", "\\|") for n in columns) + " |"
        for number, row in enumerate(cells)
        if row or number in gaps
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]) if lines else ""


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())
