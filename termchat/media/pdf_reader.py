"""The script behind `pdf.py`: a PDF on stdin, its text or its pages as JSON on stdout."""

import base64
import io
import json
import sys
from typing import Any

import pypdfium2 as pdfium

_STAMP_LENGTH = 40
"""Scanners add a page number or their own name to a page that is otherwise a picture."""
_PAGE_SIDE = 1800
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)


def read(data: bytes, max_pages: int) -> dict[str, Any]:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        return {"problem": "encrypted" if error.err_code in _LOCKED else "damaged"}
    document.init_forms()
    pages = [_read_page(page) for page in document]
    if any(text and not scanned for text, scanned in pages):
        texts = [
            f"[Page {number} is a picture, which is not shown.]\n{text}" if scanned else text
            for number, (text, scanned) in enumerate(pages, 1)
        ]
        return {"texts": [text.strip() for text in texts], "pages": []}
    if 0 < max_pages < len(pages):
        return {"problem": "long"}
    return {"texts": [], "pages": [_picture(page) for page in document] if max_pages else []}


def _read_page(page: Any) -> tuple[str, bool]:
    """A page's text, and whether the page is a scan."""
    # PDFium marks a hyphen at the end of a line with one of these.
    text = page.get_textpage().get_text_bounded().replace("\x02", "").replace("\ufffe", "").strip()
    scanned = len(text) < _STAMP_LENGTH and any(
        _area(picture.get_bounds()) > _area(page.get_bbox()) / 2
        for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])
    )
    page.close()
    return text, scanned


def _area(box: tuple[float, float, float, float]) -> float:
    left, bottom, right, top = box
    return (right - left) * (top - bottom)


def _picture(page: Any) -> str:
    output = io.BytesIO()
    image = page.render(scale=_PAGE_SIDE / max(page.get_size())).to_pil()
    image.convert("RGB").save(output, "JPEG", quality=90)
    page.close()
    return base64.b64encode(output.getvalue()).decode()


if __name__ == "__main__":
    json.dump(read(sys.stdin.buffer.read(), int(sys.argv[1])), sys.stdout)
