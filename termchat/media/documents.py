"""Gives the whole text of a document."""

from collections.abc import Iterator
from itertools import groupby

from termchat.core.message import DocumentPart
from termchat.media.plain_text import decode_document
from termchat.media.sections import Section, sections_of


def document_text(document: DocumentPart) -> str:
    """With Unix line ends. Safe from any thread."""
    return "\n\n".join(section.text for section in sections_of(document))


def files_of(document: DocumentPart) -> Iterator[tuple[str, list[Section]]]:
    """The sections of each file, under the label that the model gets. Only a folder has several."""
    for name, sections in groupby(sections_of(document), lambda section: section.name):
        yield name if document.files else document.label, list(sections)


def decode_text(data: bytes, name: str) -> str:
    return decode_document(data, name).text
