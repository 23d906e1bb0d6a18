"""Gives a document's text, whole or in sections that know their place in it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.core.text import unix_newlines
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, extract
from termchat.media.files import content
from termchat.media.formats.markers import is_picture, markers_in
from termchat.media.formats.result import Extracted, paragraphs
from termchat.media.packs import folder_sections, forget_packs, listing_of
from termchat.media.signatures import is_web_page, packed_kind, reader_for

_SCAN = re.compile(r"\[scanned page |\[picture on page [^]]*]$")


def sections_of(document: DocumentPart) -> Sequence[Section]:
    """Return all that a model may be given of a document. It is cached, and thread-safe."""
    version = None
    if isinstance(document.source, Path):
        with suppress(OSError):  # reading it says why
            status = document.source.stat()
            version = status.st_size, status.st_mtime_ns
    return _cached_sections(replace(document, read="whole"), version)


def forget_sections() -> None:
    """Free the memory of all the documents that have been read."""
    _cached_sections.cache_clear()
    forget_packs()


def is_html(document: DocumentPart) -> bool:
    """Tell whether a document is mostly web pages, for which `readable` picks source or text."""
    sections = sections_of(replace(document, readable=False))
    pages = sum(len(section.text) for section in sections if _is_page(section))
    return 2 * pages > sum(len(section.text) for section in sections)


def left_out_of(document: DocumentPart, *, vision: bool = True) -> dict[str, str]:
    """Map what is left out to the reasons: the files of a folder, or the parts of a document."""
    if document.files:
        return listing_of(document).all_left_out
    reasons = {}
    for label in markers_in(section.text for section in sections_of(document)):
        if not is_picture(label):
            reasons[f"{document.name}: {label}"] = "not text"
        elif not vision:
            reasons[f"{document.name}: {label}"] = "this model reads text only"
    return reasons


def code_pages_of(document: DocumentPart) -> dict[str, str]:
    """Map each file that is not Unicode to the code page that it was guessed to be in."""
    if not document.encoding:
        return {}
    return (
        listing_of(document).all_code_pages
        if document.files
        else {document.name: document.encoding}
    )


def is_scan(result: Extracted) -> bool:
    """Tell whether a PDF has pictures, and no text but for what a scanner stamps on a page."""
    texts = [piece.text for piece in result.pieces]
    pictured = result.unit == "page" and any(texts) and not any(p.answers for p in result.pieces)
    return pictured and all(map(_SCAN.match, filter(None, texts)))


def sections_from(result: Extracted, name: str, *, answers: bool = True) -> list[Section]:
    """Make a section of each piece that has text, and refuse a document that has none."""
    sections = [
        Section(name, each.where, unix_newlines(text), 0 if each.where else 1, each.exact)
        for each in result.pieces
        if (text := paragraphs(each.text, each.answers * answers))
    ]
    if not sections:
        raise TermchatError("attachment", f"{name} has no text. Check that it was saved.")
    return sections


@lru_cache(maxsize=64)
def _cached_sections(document: DocumentPart, _version: object) -> tuple[Section, ...]:
    """Load a document's sections.

    A stored document without `readable` keeps the text that its replies saw: a form without its
    answers, or the source of a notebook, a mail or an RTF file.
    """
    if document.files:
        sections = folder_sections(document)
        return _as_readable(sections) if document.readable else sections
    data, name, part = content(document), document.name, document.range
    if kind := reader_for(data, name) if document.readable else packed_kind(data):
        result = extract(kind, data, name, part)
        return tuple(sections_from(result, name, answers=document.readable))
    text = decode_document(data, name).text
    if part:
        text = "\n".join(text.split("\n", part.last)[part.first - 1 : part.last])
    sections = (Section(name, "", text, part.first if part else 1),)
    return _as_readable(sections) if document.readable else sections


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
