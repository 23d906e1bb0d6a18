"""Extracts a PDF's text, notes and form answers, and renders the pages that have pictures."""

import ctypes
import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from termchat.media.formats.markers import Markers
from termchat.media.formats.pdf_text import Box, page_text
from termchat.media.formats.result import Extracted, Piece, UnreadableError, paragraphs

_STAMP_LENGTH = 40
"""Scanners add a page number or their own name to a page that is otherwise a picture."""
_PAGE_SIDE = 1800
_SMALLEST_PICTURE, _SMALLEST_SHAPE = 48, 3
"""In points. What is smaller is a logo, or a rule."""
_BOX_SEGMENTS, _GREY = 5, 40
_NOT_NOTES = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_WIDGET)
_ON_TEXT = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlighted",
    raw.FPDF_ANNOT_UNDERLINE: "Underlined",
    raw.FPDF_ANNOT_SQUIGGLY: "Underlined",
    raw.FPDF_ANNOT_STRIKEOUT: "Struck out",
}
_UNREAD_NOTES = {
    raw.FPDF_ANNOT_INK: "handwriting",
    raw.FPDF_ANNOT_STAMP: "stamp",
    raw.FPDF_ANNOT_FILEATTACHMENT: "attached file",
}
_LOCKED = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_PASSWORD = 1 << 13
_NOT_TICKED = "[ ] not ticked"
_LABEL_REACH = 220
_LINE_HEIGHT = 14


def extract_pdf(
    data: bytes, wanted: slice, markers: Markers, report: Callable[[float], None]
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
            pages.append(_extract_page(document, index, markers))
        if pages and (names := [a.get_name() for a in _attachments(document)]):
            gaps = (markers.gap("attached file", name) for name in names)
            pages[-1].text = paragraphs(pages[-1].text, *gaps)
        return Extracted(pages, "page", len(document))


def _attachments(document: Any) -> Iterator[Any]:
    return map(document.get_attachment, range(document.count_attachments()))


def _extract_page(document: Any, index: int, markers: Markers) -> Piece:
    page = document[index]
    letters = page.get_textpage()
    shapes = _shapes(page)
    text = page_text(page, letters, (box for _, box in shapes if _side(box) < _SMALLEST_SHAPE))
    kind = _picture_kind(page, shapes, letters, text)
    marker = kind and markers.picture(partial(_rendered, page), kind=kind, page=index + 1)
    notes = "\n".join(_notes(page, letters, markers))
    answers = _form_answers(document, page, letters)
    page.close()
    return Piece(f"p. {index + 1}", paragraphs(marker, text, notes), answers)


def _shapes(page: Any) -> list[tuple[Any, Box]]:
    """List the pictures and paths. `get_objects` is slow to pass over a page of mere text."""
    objects = (raw.FPDFPage_GetObject(page.raw, n) for n in range(raw.FPDFPage_CountObjects(page)))
    if all(raw.FPDFPageObj_GetType(each) == raw.FPDF_PAGEOBJ_TEXT for each in objects):
        return []
    found = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH])
    return [(each, _bounds(each)) for each in found]


def _picture_kind(page: Any, shapes: list[tuple[Any, Box]], letters: Any, text: str) -> str:
    """Name a page that has more to show than its text: a scan, a picture or a drawn chart."""
    drawn, whole, pictured = 0.0, _area(page.get_bbox()), False
    for each, box in shapes:
        side = _side(box)
        if each.type == raw.FPDF_PAGEOBJ_IMAGE:
            if len(text) < _STAMP_LENGTH and _area(box) > whole / 2:
                return "scanned page"
            pictured |= side >= _SMALLEST_PICTURE or not text
        elif side >= _SMALLEST_SHAPE and not pictured and _is_artwork(each, letters, box):
            drawn += _area(box)
            pictured = drawn >= _SMALLEST_PICTURE**2
    return "picture on page" if pictured or (drawn and not text) else ""


def _bounds(shape: Any) -> Box:
    box: Box = shape.get_bounds()
    while shape := shape.container:  # within a form, it has that form's own scale
        box = shape.get_matrix().on_rect(*box)
    return box


def _is_artwork(path: Any, letters: Any, box: Box) -> bool:
    """Tell a bar, a slice or a curve from the frame of a cell, or a background for text."""
    fill, stroke, colour = ctypes.c_int(), ctypes.c_int(), [ctypes.c_uint() for _ in range(4)]
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    raw.FPDFPageObj_GetFillColor(path, *colour)
    pale = min(each.value for each in colour[:3]) > 255 - _GREY
    shaped = raw.FPDFPath_CountSegments(path) > _BOX_SEGMENTS
    return bool(shaped or (fill.value and not pale)) and not letters.get_text_bounded(*box).strip()


def _side(box: Box) -> float:
    left, bottom, right, top = box
    return min(right - left, top - bottom)


def _area(box: Box) -> float:
    left, bottom, right, top = box
    return (right - left) * (top - bottom)


def _rendered(page: Any) -> bytes:
    output = io.BytesIO()
    image = page.render(scale=_PAGE_SIDE / max(page.get_size())).to_pil()
    image.convert("RGB").save(output, "JPEG", quality=90)
    return output.getvalue()


def _annotations(page: Any) -> Iterator[tuple[Any, int, Any]]:
    """Yield each annotation with its kind and its box."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        raw.FPDFAnnot_GetRect(annotation, box)
        yield annotation, raw.FPDFAnnot_GetSubtype(annotation), box
        raw.FPDFPage_CloseAnnot(annotation)


def _notes(page: Any, letters: Any, markers: Markers) -> Iterator[str]:
    """Yield what readers have added: sticky notes, comments and marks on the text."""
    for annotation, kind, box in _annotations(page):
        note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        if kind in _ON_TEXT:
            marked = " ".join(_marked_text(annotation, letters, box).split())
            yield f"{_ON_TEXT[kind]}: “{marked}”" + (note and f" Note: {note}")
        elif kind in _UNREAD_NOTES:
            yield markers.gap(_UNREAD_NOTES[kind], note)
        elif note and kind not in (*_NOT_NOTES, raw.FPDF_ANNOT_FREETEXT):
            yield f"Note: {note}"


def _marked_text(annotation: Any, letters: Any, box: Any) -> str:
    """A mark over several lines has a box for each, and its own box holds more than was marked."""
    boxes, quad = [], raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        across, up = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        boxes.append((min(across), min(up), max(across), max(up)))
    whole = (box.left, box.bottom, box.right, box.top)
    return " ".join(letters.get_text_bounded(*each) for each in boxes or [whole])


def _form_answers(document: Any, page: Any, letters: Any) -> str:
    """List each answer on a page with its label, or nothing where nothing was filled in."""
    form, fields = document.formenv, []
    for annotation, kind, box in _annotations(page):
        if kind == raw.FPDF_ANNOT_FREETEXT:  # how a form without fields is filled in
            value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            fields.append((box, "", "", value))
        elif kind == raw.FPDF_ANNOT_WIDGET and form:
            name = _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
            label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
            fields.append((box, name, label, _value(form, annotation)))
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
