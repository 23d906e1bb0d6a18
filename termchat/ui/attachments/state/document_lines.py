"""Lays out a document's text, or what was left out of a folder, as lines to page through."""

from dataclasses import dataclass, field

from termchat.core.message import DocumentPart
from termchat.core.text import one_line
from termchat.media.sections import files_of, left_out_of

_LONGEST_LINE = 4000
"""A longer line is broken, so that wrapping a screenful stays quick."""


@dataclass
class DocumentLines:
    lines: list[str] = field(default_factory=list)
    headings: list[int] = field(default_factory=list)
    """The lines that are not the document's own, but name a file, a page or the like."""

    def add_heading(self, text: str) -> None:
        self.lines += [""] * bool(self.lines)
        self.headings.append(len(self.lines))
        self.lines.append(f"── {one_line(text)} ──")

    def add_text(self, text: str) -> None:
        for line in text.removesuffix("\n").split("\n"):
            starts = range(0, len(line) or 1, _LONGEST_LINE)
            self.lines += [line[start : start + _LONGEST_LINE] for start in starts]


def text_lines(document: DocumentPart) -> DocumentLines:
    """Lay out all that the model may be given. It is slow for a large document: use a thread."""
    shown = DocumentLines()
    for label, sections in files_of(document):
        for section in sections:
            if heading := ", ".join(filter(None, (label * bool(document.files), section.where))):
                shown.add_heading(heading)
            shown.add_text(section.text)
    return shown


def left_out_lines(document: DocumentPart) -> DocumentLines:
    shown, reason = DocumentLines(), None
    for path, why in sorted(left_out_of(document).items(), key=lambda each: each[1]):
        if why != reason:
            shown.add_heading(reason := why)
        shown.add_text(one_line(path, _LONGEST_LINE))
    return shown
