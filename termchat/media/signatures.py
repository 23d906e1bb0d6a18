"""Tells kinds of file apart by how they begin."""

import re
from typing import Literal

Kind = Literal["pdf", "office", "html", "notebook", "mail", "rtf"]
"""An extractor. `office` stands for any archive."""
WEB_PAGE_SUFFIXES = (".html", ".htm", ".xhtml")
IMAGE_NAME = re.compile(r"(?i)\.(?:\{.*)?(?:jpe?g|png|webp|gif|bmp|tiff?|hei[cf]|avif)\}?$")
_IMAGE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a.{0,8}[\x00-\x08\x80-\xff]|RIFF.{4}WEBP|BM.{13}\0\0\0"
    rb"|II[*+]\0|MM\0[*+]|.{4}ftyp(hei|hev|m[is]f1|avi[fs])"
)
# Readers allow junk before the header, but text that only mentions one is not a PDF.
_PDF = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*%PDF-|.{0,1024}?%PDF-\d\.\d\s+%[\x80-\xff]{4}")
OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HTML = re.compile(
    r"(?is)\s*(?:<\?xml.*?>\s*|<!--.*?-->\s*)*+<(?:!doctype\s+html|html|head|body)\b"
)
_NOTEBOOK = re.compile(rb'\s*\{\s*"(?:cells|metadata|nbformat\w*)"')
_NOTEBOOK_MARKS = (b'"nbformat_minor"', b'"cell_type"', b'"cells"')
_HEADERS = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++\r?\n")
_MAIL_HEADER = re.compile(rb"(?im)^(from|mime-version|message-id|received):")
_HEAD = 2**16


def is_image(data: bytes) -> bool:
    """Tell whether `data` starts like an image. Its first 32 bytes are enough."""
    return _IMAGE.match(data) is not None


def packed_kind(data: bytes) -> Literal["pdf", "office"] | None:
    """Name the extractor for a file that is not text."""
    return "office" if data.startswith(OFFICE_SIGNATURES) else "pdf" if _PDF.match(data) else None


def is_web_page(text: str, name: str) -> bool:
    named = name.lower().endswith(WEB_PAGE_SUFFIXES)
    return _HTML.match(text) is not None or (named and "</" in text)


def reader_for(data: bytes, name: str) -> Kind | None:
    """Name the extractor for a file, unless it is plain text."""
    if packed := packed_kind(data):
        return packed
    # Without its NULs and its byte-order mark, the ASCII of any encoding reads the same.
    head = data[:_HEAD].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    named = name.lower().endswith
    if head.startswith(b"{\\rtf"):
        return "rtf"
    if _NOTEBOOK.match(head) and (named(".ipynb") or all(m in data for m in _NOTEBOOK_MARKS)):
        return "notebook"
    if named((".eml", "message/rfc822")) and re.match(rb"From |[\w-]+:", head):
        return "mail"
    headers = _HEADERS.match(head + b"\n")
    known = {each.lower() for each in _MAIL_HEADER.findall(headers[0])} if headers else set()
    return "mail" if b"from" in known and len(known) > 1 else None
