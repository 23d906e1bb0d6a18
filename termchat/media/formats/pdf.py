"""Extracts a PDF's text and form answers, or renders the pages of one that has no text."""

import ctypes
import io
from collections.abc import Callable
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from termchat.media.formats.result import Extracted, Piece, UnreadableError

_STAMP_LENGTH = 40
"""Scanners add a page number or their own name to a page that is otherwise a picture."""
_PAGE_SIDE = 1800
_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_PASSWORD = 1 << 13
_NOT_TICKED = "[ ] not ticked"
_LABEL_REACH = 220
_LINE_HEIGHT = 14


def extract_pdf(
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
            pages.append(_extract_page(document, index))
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


def _extract_page(document: Any, index: int) -> tuple[Piece, bool]:
    """Extract a page, and tell whether it has text of its own: it is neither blank nor a scan."""
    page = document[index]
    letters = page.get_textpage()
    # PDFium marks a hyphen at the end of a line with one of these.
    text = letters.get_text_bounded().replace("\x02", "").replace("\ufffe", "").strip()
    scanned = len(text) < _STAMP_LENGTH and any(
        _area(picture.get_bounds()) > _area(page.get_bbox()) / 2
        for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
    )
    answers = _form_answers(document, page, letters)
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


def _form_answers(document: Any, page: Any, letters: Any) -> str:
    """List each answer on a page with its label, or nothing where nothing was filled in."""
    form, fields = document.formenv, []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, box)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_FREETEXT:  # how a form without fields is filled in
            value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            fields.append((box, "", "", value))
        elif kind == raw.FPDF_ANNOT_WIDGET and form:
            name = _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            fields.append((box, name, label, _value(form, annotation)))
        raw.FPDFPage_CloseAnnot(annotation)
    if all(value in ("", _NOT_TICKED) for *_, value in fields):
        return ""
    lines, boxes = ["Answers filled in on this page:"], [box for box, *_ in fields]
    for box, name, label, value in sorted(fields, key=lambda f: (-round(f[0].top), f[0].left)):
        if value:
            label = label if label and label != name else _printed_label(letters, box, boxes)
            named = f"{label} ({name})" if label and name else label or name or "Note"
            lines.append(f"- {named}: {value}")
    return "\n".join(lines)


def _value(form: Any, annotation: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in _TICKED and raw.FPDFAnnot_IsChecked(form, annotation):
        option = _string(raw.FPDFAnnot_GetFormFieldExportValue, form, annotation)
        return "[x] ticked" if kind == raw.FPDF_FORMFIELD_CHECKBOX else f"[x] {option}"
    if kind == raw.FPDF_FORMFIELD_CHECKBOX:
        return _NOT_TICKED
    if kind not in _TYPED or raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD:
        return ""
    chosen = [
        _string(raw.FPDFAnnot_GetOptionLabel, form, annotation, index)
        for index in range(raw.FPDFAnnot_GetOptionCount(form, annotation))
        if raw.FPDFAnnot_IsOptionSelected(form, annotation, index)
    ]
    return ", ".join(chosen) or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _printed_label(letters: Any, box: Any, boxes: list[Any]) -> str:
    """Find the text beside a field, as far as the next field, or else the line above it."""
    row = [other for other in boxes if other.bottom < (box.top + box.bottom) / 2 < other.top]
    start = max([box.left - _LABEL_REACH, *(o.right for o in row if o.right <= box.left)])
    end = min([box.right + _LABEL_REACH, *(o.left for o in row if o.left >= box.right)])
    left, right = (start, box.bottom, box.left, box.top), (box.right, box.bottom, end, box.top)
    above = (box.left, box.top, box.right, box.top + _LINE_HEIGHT)
    is_tick_box = box.right - box.left < 2 * (box.top - box.bottom)
    texts = (
        letters.get_text_bounded(*a) for a in ((right, left) if is_tick_box else (left, above))
    )
    return next(filter(None, (" ".join(text.split()).strip(" :._") for text in texts)), "")


def _string(function: Any, *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()
