"""Tells kinds of file apart by how they begin."""

import re
from typing import Literal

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
_NOTEBOOK = re.compile(r'\s*\{\s*"(?:cells|metadata|nbformat\w*)"')


def is_image(data: bytes) -> bool:
    """Tell whether `data` starts like an image. Its first 32 bytes are enough."""
    return _IMAGE.match(data) is not None


def packed_kind(data: bytes) -> Literal["pdf", "office"] | None:
    """Name the extractor for a file that is not text. `office` stands for any archive."""
    return "office" if data.startswith(OFFICE_SIGNATURES) else "pdf" if _PDF.match(data) else None


def is_web_page(text: str, name: str) -> bool:
    named = name.lower().endswith(WEB_PAGE_SUFFIXES)
    return _HTML.match(text) is not None or (named and "</" in text)


def is_notebook(text: str, name: str) -> bool:
    named = name.lower().endswith(".ipynb")
    marks = ('"nbformat_minor"', '"cell_type"', '"cells"')
    return _NOTEBOOK.match(text) is not None and (named or all(mark in text for mark in marks))
