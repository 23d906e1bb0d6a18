"""Turns bytes that declare no encoding into text."""

import io
import re
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.text import unix_newlines
from termchat.media.signatures import OFFICE_SIGNATURES

# With all its encodings, chardet would take some valid UTF-8 for UTF-7, HZ or ISO-2022.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{n}" for n in (*range(1250, 1258), 874, 932, 949)), "gb18030", "big5hkscs")
# Whatever `max_bytes` is, chardet tells code pages apart by the first 16 kB alone, and even 3 kB
# of ASCII before the first accent make it guess wrong more often than right.
_LEADING_ASCII_LINES = re.compile(rb"\A(?:[\x01-\x7f]*\Z|[\t\n\r -~]*\n(?=[\t\r -~]*[\x80-\xff]))")
_SAMPLE = 2**13
# This leaves out bell, backspace, form feed and escape, which logs and manual pages hold.
_BINARY_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_DOS_END = "\x1a"


class Decoded(NamedTuple):
    """Text, with the code page that it was read in."""

    text: str
    code_page: str
    """The encoding that was guessed. Empty for Unicode, which needs no guess."""


def decode(data: bytes) -> Decoded:
    """Decode UTF-8, UTF-16, UTF-32 or a Windows code page. Invalid bytes become U+FFFD."""
    encoding = _encoding_of(data)
    text = data.decode(encoding, "replace").lstrip("\ufeff")
    return Decoded(text, encoding if encoding in _CODE_PAGES else "")


def text_stream(source: io.BufferedReader) -> io.TextIOWrapper:
    """Decode a stream in the encoding of its first bytes. Invalid bytes become lone surrogates."""
    return io.TextIOWrapper(source, _encoding_of(source.peek()), "surrogateescape")


def _encoding_of(data: bytes) -> str:
    import chardet

    sample = _LEADING_ASCII_LINES.sub(b"", data, count=1)
    found = chardet.detect(
        sample,
        max_bytes=len(sample) + 1,
        include_encodings=_UNICODE + _CODE_PAGES,
        compat_names=False,
    )
    # A stray NUL makes chardet rule out UTF-8, and binary data makes it name no encoding.
    if found["encoding"] in _CODE_PAGES and data.decode(errors="ignore").encode() == data:
        return "utf-8"
    return found["encoding"] or "utf-8"


def decode_document(data: bytes, name: str) -> Decoded:
    """Decode text in any usual encoding, give it Unix line ends, and refuse binary data."""
    if data.startswith(OFFICE_SIGNATURES):
        problem = f"{name} is a binary file (an archive or an office document)."
        raise TermchatError("attachment", f"{problem} Unpack it, or export it as PDF or text.")
    text, code_page = decode(data)
    start = text[:_SAMPLE]
    # A stray control character, as a crash leaves in a log, does not make text binary.
    if len(_BINARY_CONTROLS.findall(start)) > min(len(start) / 20, 1 + len(start) / 100):
        raise _binary_error(data, name)
    return Decoded(unix_newlines(text).removesuffix(_DOS_END), code_page)


def _binary_error(data: bytes, name: str) -> TermchatError:
    import filetype

    if filetype.is_audio(data) or filetype.is_video(data):
        problem = f"{name} is {'an audio' if filetype.is_audio(data) else 'a video'} file."
        advice = "termchat cannot play it to a model: attach a transcript instead."
        return TermchatError("attachment", f"{problem} {advice}")
    problem = f"{name} is a binary file."
    return TermchatError("attachment", f"{problem} Attach text, a document or an image instead.")


def decode_text(data: bytes, name: str) -> str:
    return decode_document(data, name).text
