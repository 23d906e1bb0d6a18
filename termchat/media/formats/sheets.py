"""Extracts spreadsheets: a table for each sheet."""
# mypy: disable-error-code="import-untyped"

import io
import re
from collections.abc import Callable, Iterator
from datetime import datetime, time
from typing import Any

from termchat.media.formats.result import Piece, paragraphs, table

_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def extract_excel(data: bytes, report: Callable[[float], None]) -> list[Piece]:
    from openpyxl import load_workbook
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    paths = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    pieces, formulas = [], None
    for done, sheet in enumerate(reader.wb.worksheets):
        report(done / len(paths))
        rows = _rows(sheet)
        if _UNCOMPUTED.search(reader.archive.read(paths[sheet.title])):  # a program wrote it
            formulas = formulas or load_workbook(io.BytesIO(data), read_only=True)
            rows = (
                [value or formula for value, formula in zip(*pair, strict=True)]
                for pair in zip(rows, _rows(formulas[sheet.title]), strict=True)
            )
        text = paragraphs(table(rows), *_notes(reader.archive, paths[sheet.title]))
        pieces.append(_sheet(sheet.title, text, hidden=sheet.sheet_state != "visible"))
    return pieces


def extract_other_workbook(data: bytes) -> list[Piece]:
    """Extract `.xls`, `.xlsb` or `.ods`, which openpyxl does not read."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    return [
        _sheet(name, table(map(_text, row) for row in book.get_sheet_by_name(name).to_python()))
        for name in book.sheet_names
    ]


def _sheet(name: str, text: str, *, hidden: bool = False) -> Piece:
    return Piece(f"sheet {name}", text and f"## Sheet: {name}{' (hidden)' * hidden}\n\n{text}")


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # many programs state them wrongly
    return ([_text(cell.value, cell.number_format or "") for cell in row] for row in sheet.rows)


def _text(value: object, number_format: str = "") -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if re.search(r"[0#] ?%", number_format):
            return f"{value * 100:.12g}%"
        padded = isinstance(value, int) and set(number_format) == {"0"}  # such as a postal code
        return f"{value:.15g}".zfill(len(number_format) if padded else 0)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(getattr(value, "text", value))


def _notes(archive: Any, sheet: str) -> Iterator[str]:
    """Yield a sheet's notes, which openpyxl does not offer in read-only mode."""
    from openpyxl.comments.comment_sheet import CommentSheet
    from openpyxl.packaging.relationship import get_dependents, get_rels_path
    from openpyxl.xml.constants import COMMENTS_NS
    from openpyxl.xml.functions import fromstring

    if (links := get_rels_path(sheet)) in archive.namelist():
        for link in get_dependents(archive, links).find(COMMENTS_NS):
            for cell, note in CommentSheet.from_tree(
                fromstring(archive.read(link.target))
            ).comments:
                yield f"Note on {cell}: {note.text}"
