"""Gives a document's text in pieces that each know where they stand."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from termchat.core.message import DocumentPart
from termchat.media.pdf import is_pdf, no_text_error, read_pdf
from termchat.media.plain_text import decode_document
from termchat.media.reading import content

_HTML = re.compile(r"(?is)\s*(?:<\?xml.*?>\s*|<!--.*?-->\s*)*+<(?:!doctype\s+html|html)\b")


@dataclass(frozen=True, slots=True)
class Section:
    """A page, slide, sheet or chapter of a document, or all of a text file."""

    name: str
    """The file's name, or its relative path within a folder."""
    where: str
    """For people: `p. 12`, `slide 3`, `sheet Sales` or a heading. Empty for plain text."""
    text: str
    first_line: int = 0
    """The number of its first line in a text file. 0 where lines have no numbers."""


def sections_of(document: DocumentPart) -> Sequence[Section]:
    """What the model may be given of a document. Safe from any thread, and remembered."""
    version = None
    if isinstance(document.source, Path):
        with suppress(OSError):  # reading it says why
            status = document.source.stat()
            version = status.st_size, status.st_mtime_ns
    return _remembered(replace(document, read="whole"), version)


def is_html(document: DocumentPart) -> bool:
    """Whether `readable` chooses between a web page's source and its text."""
    first = sections_of(DocumentPart(document.name, document.source))[0]
    return first.first_line > 0 and _HTML.match(first.text) is not None


@lru_cache(maxsize=64)
def _remembered(document: DocumentPart, _version: object) -> tuple[Section, ...]:
    data, name = content(document), document.name
    if not is_pdf(data):
        return (Section(name, "", decode_document(data, name).text, 1),)
    if not (texts := read_pdf(data, name, render=False).texts):
        raise no_text_error(name)
    return tuple(Section(name, f"p. {n}", text) for n, text in enumerate(texts, 1) if text)
