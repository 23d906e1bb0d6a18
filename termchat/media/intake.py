"""Decides by its content what a user's file is, before it is attached."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, ImagePart
from termchat.core.text import valid_unicode
from termchat.media.pdf import is_pdf, no_text_error, read_pdf
from termchat.media.plain_text import decode_document
from termchat.media.reading import check_size, read_file, read_stream

__all__ = ["is_image", "read_stream", "take"]

_IMAGE = re.compile(
    rb"(?s)\xff\xd8\xff|\x89PNG|GIF8[79]a.{0,8}[\x00-\x08\x80-\xff]|RIFF.{4}WEBP|BM.{13}\0\0\0"
    rb"|II[*+]\0|MM\0[*+]|.{4}ftyp(hei|hev|m[is]f1|avi[fs])"
)
_CHECK_PIXELS = 64 * 64


def is_image(data: bytes) -> bool:
    """Whether `data` starts like an image. Its first 32 bytes are enough."""
    return _IMAGE.match(data) is not None


def take(source: Path | bytes, name: str = "", *, vision: bool = True) -> Sequence[Attachment]:
    """One image, one document, or the pages of a scanned PDF. All else is refused.

    Without `vision`, a scanned PDF is refused with the reason why it has no text.
    """
    name = valid_unicode(name or (source.name if isinstance(source, Path) else "input"))
    data = read_file(source) if isinstance(source, Path) else source
    check_size(len(data), name)
    if is_image(data):
        from termchat.media.images import load_image

        image = ImagePart(name, data)
        load_image(image, _CHECK_PIXELS)  # damage shows only in decoding
        return [image]
    if is_pdf(data):
        return _take_pdf(data, name, vision)
    text, code_page = decode_document(data, name)
    if not text.strip():
        raise TermchatError("attachment", f"{name} is empty. Check that it was saved.")
    return [DocumentPart(name, data, encoding=code_page)]


def _take_pdf(data: bytes, name: str, vision: bool) -> Sequence[Attachment]:
    pdf = read_pdf(data, name, render=vision)
    if pdf.texts:
        return [DocumentPart(name, data)]
    if not pdf.pages:
        raise no_text_error(name)
    stem = PurePath(name).stem
    return [ImagePart(f"{stem}-page-{n}.jpg", page) for n, page in enumerate(pdf.pages, 1)]
