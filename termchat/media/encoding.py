"""Finds the encoding of text that does not declare one."""

import codecs
import re

from termchat.media.code_pages import code_page

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE = 2**16
_PLAIN = re.compile(r"[\t\n\r -~]")


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or a Windows code page. Invalid bytes become U+FFFD."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace").lstrip("\ufeff")
    if encoding_16 := _unmarked_utf16(data[:_SAMPLE]):
        return data.decode(encoding_16, "replace")
    text = data.decode("utf-8", "replace")
    if "\ufffd" not in text:
        return text
    invalid = text.count("\ufffd") - data.count("\ufffd".encode())
    valid = len(text) - len(text.encode("ascii", "ignore")) - invalid
    # Other encodings form valid UTF-8 sequences only by accident, so this is damaged UTF-8.
    return text if valid >= invalid else data.decode(code_page(data), "replace")


def _unmarked_utf16(sample: bytes) -> str | None:
    if b"\0" not in sample:
        return None
    readings = {
        encoding: codecs.getincrementaldecoder(encoding)("replace").decode(sample)
        for encoding in ("utf-16-le", "utf-16-be")
    }
    plain = {encoding: len(_PLAIN.findall(text)) for encoding, text in readings.items()}
    best = max(plain, key=plain.__getitem__)
    text = readings[best]
    odd = sum(c == "\ufffd" or not (c.isprintable() or c.isspace()) for c in text)
    return best if plain[best] > len(text) / 100 and odd <= len(text) / 100 else None
