"""Gives the text of a document."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment
from termchat.core.text import unix_newlines
from termchat.media.decoding import Decoded, decode
from termchat.media.pdf import is_pdf, no_text_error, read_pdf
from termchat.media.reading import content

_SAMPLE = 2**13
# Not bell, backspace, form feed or escape, which are at home in logs and manual pages.
_BINARY_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DOS_END = "\x1a"


def document_text(file: Attachment) -> str:
    """The text of a text file or PDF, with Unix line ends. Safe from any thread."""
    version = None
    if isinstance(file.source, Path):
        with suppress(OSError):  # reading it says why
            status = file.source.stat()
            version = status.st_size, status.st_mtime_ns
    return _remembered_text(file, version)


def decode_text(data: bytes, name: str) -> str:
    return decode_document(data, name).text


def decode_document(data: bytes, name: str) -> Decoded:
    """Text in any usual encoding, with Unix line ends. Binary data is refused."""
    if data.startswith(_OFFICE_MARKS):
        problem = f"{name} is a binary file (an archive or an office document)."
        raise TermchatError("attachment", f"{problem} Unpack it, or export it as PDF or text.")
    text, code_page = decode(data)
    start = text[:_SAMPLE]
    # A stray control character, as a crash leaves in a log, does not make text binary.
    if len(_BINARY_CONTROLS.findall(start)) > min(len(start) / 20, 1 + len(start) / 100):
        problem = f"{name} is a binary file."
        raise TermchatError("attachment", f"{problem} Attach text, a PDF or an image instead.")
    return Decoded(unix_newlines(text).removesuffix(_DOS_END), code_page)


@lru_cache(maxsize=64)
def _remembered_text(file: Attachment, _version: object) -> str:
    data, name = content(file), file.name
    if not is_pdf(data):
        return decode_text(data, name)
    if text := read_pdf(data, name, render=False).text:
        return text
    raise no_text_error(name)
