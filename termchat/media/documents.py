"""Gives the whole text of a document."""

from termchat.core.message import DocumentPart
from termchat.media.plain_text import decode_document
from termchat.media.sections import sections_of


def document_text(document: DocumentPart) -> str:
    """With Unix line ends. Safe from any thread."""
    return "\n\n".join(section.text for section in sections_of(document))


def decode_text(data: bytes, name: str) -> str:
    return decode_document(data, name).text
