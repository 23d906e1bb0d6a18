"""Decides by its content what a user's file is, before it is attached."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, ImagePart
from termchat.core.ranges import Range
from termchat.core.text import counted, valid_unicode
from termchat.media.extraction import OnProgress, extracted, unwatched
from termchat.media.formats.result import Extracted
from termchat.media.plain_text import decode_document
from termchat.media.reading import check_size, read_file, read_stream
from termchat.media.sections import sections_from
from termchat.media.signatures import is_image, is_notebook, packed_kind

__all__ = ["MAX_PICTURES", "is_image", "no_range_error", "read_stream", "take"]

MAX_PICTURES = 50
"""Of one scan, or of one glob."""
_CHECK_PIXELS = 64 * 64


def take(
    source: Path | bytes,
    name: str = "",
    *,
    vision: bool = True,
    part: Range | None = None,
    on_progress: OnProgress = unwatched,
) -> Sequence[Attachment]:
    """One image, one document, or the pages of a scanned PDF. All else is refused.

    Without `vision`, a scanned PDF is refused with the reason why it has no text.
    """
    name = valid_unicode(name or (source.name if isinstance(source, Path) else "input"))
    data = read_file(source) if isinstance(source, Path) else source
    check_size(len(data), name)
    if is_image(data):
        from termchat.media.images import load_image

        if part:
            raise no_range_error(name)
        image = ImagePart(PurePath(name).name, data)
        load_image(image, _CHECK_PIXELS)  # damage shows only in decoding
        return [image]
    if kind := packed_kind(data):
        result = extracted(kind, data, name, part, MAX_PICTURES * vision, on_progress)
        return _take_extracted(DocumentPart(name, data, readable=kind != "pdf"), result, part)
    text, code_page = decode_document(data, name)
    if not text.strip():
        raise TermchatError("attachment", f"{name} is empty. Check that it was saved.")
    document = DocumentPart(name, data, encoding=code_page)
    if is_notebook(text, name):
        result = extracted("notebook", text.encode(), name, part, 0, on_progress)
        return _take_extracted(replace(document, readable=True), result, part)
    lines = text.count("\n") + (not text.endswith("\n"))
    return [replace(document, range=_fitted(part, "line", lines, name))]


def no_range_error(name: str) -> TermchatError:
    problem = f"{name} has no numbered lines, pages, slides or cells."
    return TermchatError("attachment", f"{problem} Attach it without a range.")


def _take_extracted(
    document: DocumentPart, result: Extracted, part: Range | None
) -> Sequence[Attachment]:
    part = _fitted(part, result.unit, result.total, document.name)
    if result.pictures:
        stem = PurePath(document.name).stem
        pages = enumerate(result.pictures, part.first if part else 1)
        return [ImagePart(f"{stem}-page-{number}.jpg", page) for number, page in pages]
    sections_from(result, document.name)  # which refuses one that has no text
    filled = any(piece.answers for piece in result.pieces)
    return [replace(document, range=part, readable=document.readable or filled)]


def _fitted(part: Range | None, unit: str, total: int, name: str) -> Range | None:
    """With its unit, and ending where the document does at the latest."""
    if part is None:
        return None
    if not unit:
        raise no_range_error(name)
    if part.first > total:
        problem = f"{name} has {counted(total, unit)}, so it has no {unit} {part.first}."
        raise TermchatError("attachment", f"{problem} Choose a range within 1-{total}.")
    return Range(part.first, min(part.last, total), unit)
