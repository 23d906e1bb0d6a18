"""Reads a PDF's text, or renders the pages of one that has none."""

import io
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium

from termchat.media.formats.pdf_forms import form_answers
from termchat.media.formats.result import Extracted, Piece, UnreadableError

_STAMP_LENGTH = 40
"""Scanners add a page number or their own name to a page that is otherwise a picture."""
_PAGE_SIDE = 1800
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)


def read_pdf(
    data: bytes, wanted: slice, max_pictures: int, report: Callable[[float], None]
) -> Extracted:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED:
            problem = "is an encrypted PDF. Save a copy without the password, and attach that."
            raise UnreadableError(problem) from None
        problem = "is a PDF that is damaged or cut short. Download or export it again."
        raise UnreadableError(problem) from None
    with document:
        document.init_forms()
        indices, pages = range(len(document))[wanted], []
        for done, index in enumerate(indices):
            report(done / len(indices))
            pages.append(_read_page(document, index))
        result = Extracted(unit="page", total=len(document))
        if any(has_text or (piece.answers and not max_pictures) for piece, has_text in pages):
            result.pieces = [piece for piece, _ in pages]
        elif 0 < max_pictures < len(pages):
            raise UnreadableError(
                f"is a scan of more than the limit of {max_pictures} pages. "
                "Attach a range of them, by adding :1-20 to its name."
            )
        elif max_pictures:
            result.pictures = [_picture(document[index]) for index in indices]
        return result


def _read_page(document: Any, index: int) -> tuple[Piece, bool]:
    """A page, and whether it has text of its own: it is neither blank nor a scan."""
    page = document[index]
    letters = page.get_textpage()
    # PDFium marks a hyphen at the end of a line with one of these.
    text = letters.get_text_bounded().replace("\x02", "").replace("\ufffe", "").strip()
    scanned = len(text) < _STAMP_LENGTH and any(
        _area(picture.get_bounds()) > _area(page.get_bbox()) / 2
        for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
    )
    answers = form_answers(document, page, letters)
    page.close()
    shown = f"[Page {index + 1} is a picture, which is not shown.]\n{text}" if scanned else text
    return Piece(f"p. {index + 1}", shown.strip(), answers), bool(text) and not scanned


def _area(box: tuple[float, float, float, float]) -> float:
    left, bottom, right, top = box
    return (right - left) * (top - bottom)


def _picture(page: Any) -> bytes:
    output = io.BytesIO()
    image = page.render(scale=_PAGE_SIDE / max(page.get_size())).to_pil()
    image.convert("RGB").save(output, "JPEG", quality=90)
    page.close()
    return output.getvalue()
