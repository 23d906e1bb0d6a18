"""Gives a document's text in pieces that each know where they stand."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import unix_newlines
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, extracted
from termchat.media.files import content
from termchat.media.formats.result import Extracted, paragraphs
from termchat.media.signatures import is_notebook, is_web_page, packed_kind


@dataclass(frozen=True, slots=True)
class Section:
    """A page, slide, sheet or chapter of a document, or all of a text file."""

    name: str
    """The file's name, or its relative path within a folder."""
    where: str
    """For people: `p. 12`, `slide 3`, `sheet Sales` or a heading. Empty for plain text."""
    text: str
    first_line: int = 0
    """The number of its first line in the text. 0 where `where` tells its place."""


@dataclass(frozen=True)
class FolderCopy:
    """What is stored of a folder, as JSON."""

    sections: tuple[Section, ...]
    left_out: dict[str, str]
    """Why, by path. A folder that was left out whole ends in a slash."""


def sections_of(document: DocumentPart) -> Sequence[Section]:
    """What the model may be given of a document. Safe from any thread, and remembered."""
    version = None
    if isinstance(document.source, Path):
        with suppress(OSError):  # reading it says why
            status = document.source.stat()
            version = status.st_size, status.st_mtime_ns
    return _remembered(replace(document, read="whole"), version)


def is_html(document: DocumentPart) -> bool:
    """Whether `readable` chooses between source and text: a web page, or mostly those."""
    sections = sections_of(replace(document, readable=False))
    pages = sum(len(section.text) for section in sections if _is_page(section))
    return 2 * pages > sum(len(section.text) for section in sections)


def left_out_of(document: DocumentPart) -> dict[str, str]:
    """Why files of a folder are not in it, by path."""
    return _folder_copy(document).left_out if document.left_out else {}


def sections_from(result: Extracted, name: str, *, answers: bool = True) -> list[Section]:
    """Those with text. A document with none is refused."""
    texts = ((each.where, paragraphs(each.text, each.answers * answers)) for each in result.pieces)
    sections = [
        Section(name, where, unix_newlines(text), 0 if where else 1)
        for where, text in texts
        if text
    ]
    if sections:
        return sections
    if result.unit == "page":
        raise TermchatError(
            "attachment",
            f"{name} has no text: its pages are scanned pictures. "
            "Attach it with a vision model loaded, or run OCR on it first.",
        )
    raise TermchatError("attachment", f"{name} has no text. Check that it was saved.")


@lru_cache(maxsize=64)
def _remembered(document: DocumentPart, _version: object) -> tuple[Section, ...]:
    """Without `readable`, a form or a notebook gives what the first release made of it."""
    if document.files:
        sections = _folder_copy(document).sections
        return _as_readable(sections) if document.readable else sections
    data, name, part = content(document), document.name, document.range
    if kind := packed_kind(data):
        result = extracted(kind, data, name, part)
        return tuple(sections_from(result, name, answers=document.readable))
    text = decode_document(data, name).text
    if document.readable and is_notebook(text, name):
        return tuple(sections_from(extracted("notebook", text.encode(), name, part), name))
    if part:
        text = "\n".join(text.split("\n", part.last)[part.first - 1 : part.last])
    sections = (Section(name, "", text, part.first if part else 1),)
    return _as_readable(sections) if document.readable else sections


def _folder_copy(document: DocumentPart) -> FolderCopy:
    try:
        return msgspec.json.decode(content(document), type=FolderCopy)
    except (msgspec.DecodeError, UnicodeError):
        problem = f"The stored copy of {document.name} is damaged. Attach the folder again."
        raise TermchatError("attachment", problem) from None


def _is_page(section: Section) -> bool:
    return section.first_line > 0 and is_web_page(section.text, section.name)


def _as_readable(sections: Sequence[Section]) -> tuple[Section, ...]:
    """With each web page as its text. One that has none, or cannot be read, stays as source."""
    readable: list[Section] = []
    with closing(Extractor()) as extractor:
        for section in sections:
            pieces = [section]
            if _is_page(section):
                with suppress(TermchatError):
                    page = extractor.read("html", section.text.encode(), section.name)
                    pieces = sections_from(page, section.name)
            readable += pieces
    return tuple(readable)


def document_text(document: DocumentPart) -> str:
    """With Unix line ends. Safe from any thread."""
    return "\n\n".join(section.text for section in sections_of(document))


def files_of(document: DocumentPart) -> Iterator[tuple[str, list[Section]]]:
    """The sections of each file, under the label that the model gets. Only a folder has several."""
    for name, sections in groupby(sections_of(document), lambda section: section.name):
        yield name if document.files else document.label, list(sections)
