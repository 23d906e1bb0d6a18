"""Reads a text file, and refuses a binary one."""

import re

from termchat.core.errors import TermchatError
from termchat.core.text import unix_newlines
from termchat.media.decoding import Decoded, decode

_SAMPLE = 2**13
# Not bell, backspace, form feed or escape, which are at home in logs and manual pages.
_BINARY_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DOS_END = "\x1a"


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
        raise TermchatError("attachment", f"{problem} Attach text, a document or an image instead.")
    return Decoded(unix_newlines(text).removesuffix(_DOS_END), code_page)
