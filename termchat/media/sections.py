"""Gives a document's text, whole or in sections that know their place in it."""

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
from termchat.media.extraction import Extractor, extract
from termchat.media.files import content
from termchat.media.formats.result import Extracted, paragraphs
from termchat.media.signatures import is_notebook, is_web_page, packed_kind


@dataclass(frozen=True, slots=True)
class Section:
    """A page, slide, sheet or chapter of a document, or all of a text file."""

    name: str
    """The file's name, or its relative path within a folder."""
    where: str
    """Its place, such as `p. 12`, `slide 3`, `sheet Sales` or a heading. Plain text has none."""
    text: str
    first_line: int = 0
    """The number of its first line in the text. 0 where `where` tells its place."""
    exact: str = ""
    """A sheet's table with every digit of its numbers, where the text shows them rounded."""


@dataclass(frozen=True)
class FolderCopy:
    """What is stored of a folder, as JSON."""

    sections: tuple[Section, ...]
    left_out: dict[str, str]
    """The reason for each path. A folder that was left out whole ends in a slash."""


def sections_of(document: DocumentPart) -> Sequence[Section]:
    """Return all that a model may be given of a document. It is cached, and thread-safe."""
    version = None
    if isinstance(document.source, Path):
        with suppress(OSError):  # reading it says why
            status = document.source.stat()
            version = status.st_size, status.st_mtime_ns
    return _cached_sections(replace(document, read="whole"), version)


def is_html(document: DocumentPart) -> bool:
    """Tell whether a document is mostly web pages, for which `readable` picks source or text."""
    sections = sections_of(replace(document, readable=False))
    pages = sum(len(section.text) for section in sections if _is_page(section))
    return 2 * pages > sum(len(section.text) for section in sections)


def left_out_of(document: DocumentPart) -> dict[str, str]:
    """Map the paths that were left out of a folder to the reasons."""
    return _folder_copy(document).left_out if document.left_out else {}


def sections_from(result: Extracted, name: str, *, answers: bool = True) -> list[Section]:
    """Make a section of each piece that has text, and refuse a document that has none."""
    sections = [
        Section(name, each.where, unix_newlines(text), 0 if each.where else 1, each.exact)
        for each in result.pieces
        if (text := paragraphs(each.text, each.answers * answers))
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
def _cached_sections(document: DocumentPart, _version: object) -> tuple[Section, ...]:
    """Load a document's sections.

    A stored document without `readable` keeps the text that its replies saw: a form without its
    answers, or a notebook as JSON.
    """
    if document.files:
        sections = _folder_copy(document).sections
        return _as_readable(sections) if document.readable else sections
    data, name, part = content(document), document.name, document.range
    if kind := packed_kind(data):
        result = extract(kind, data, name, part)
        return tuple(sections_from(result, name, answers=document.readable))
    text = decode_document(data, name).text
    if document.readable and is_notebook(text, name):
        return tuple(sections_from(extract("notebook", text.encode(), name, part), name))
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
    """Replace each web page by its text. One that yields none stays as source."""
    readable: list[Section] = []
    with closing(Extractor()) as extractor:
        for section in sections:
            pieces = [section]
            if _is_page(section):
                with suppress(TermchatError):
                    page = extractor.extract("html", section.text.encode(), section.name)
                    pieces = sections_from(page, section.name)
            readable += pieces
    return tuple(readable)


def document_text(document: DocumentPart) -> str:
    """Return the whole text of a document, with Unix line ends. It is thread-safe."""
    return "\n\n".join(section.text for section in sections_of(document))


def files_of(document: DocumentPart) -> Iterator[tuple[str, list[Section]]]:
    """Yield each file's label for the model, with its sections. Only a folder has several files."""
    for name, sections in groupby(sections_of(document), lambda section: section.name):
        yield name if document.files else document.label, list(sections)
