"""Extracts spreadsheets: a table for each sheet."""
# mypy: disable-error-code="import-untyped"

import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any
from zipfile import ZipFile

from termchat.media.formats.markers import Markers
from termchat.media.formats.number_formats import CellText, cell_text
from termchat.media.formats.result import Piece, paragraphs, table

_Rows = list[list[CellText]]
_EMPTY = CellText("", "")
_UNCOMPUTED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_AMOUNT = re.compile(r"-?\d+(?:\.\d+(?: \S+)?| [^\w\s]+| [A-Z]{3})")


def extract_excel(data: bytes, report: Callable[[float], None]) -> list[Piece]:
    from openpyxl import load_workbook
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    data = _transitional(data)
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    paths = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    pieces, formulas = [], None
    for done, sheet in enumerate(reader.wb.worksheets):
        report(done / len(paths))
        rows, source = _rows(sheet), reader.archive.read(paths[sheet.title])
        if _UNCOMPUTED.search(source):  # a program wrote it
            formulas = formulas or load_workbook(io.BytesIO(data), read_only=True)
            rows = [
                [value if value.shown else formula for value, formula in zip(*pair, strict=True)]
                for pair in zip(rows, _rows(formulas[sheet.title]), strict=True)
            ]
        for merged in _MERGED.findall(source):
            left, top, _, bottom = range_boundaries(merged.decode())
            _fill_down(rows[top - 1 : bottom], left - 1)
        notes = _notes(reader.archive, paths[sheet.title])
        pieces.append(_sheet(sheet.title, rows, notes, hidden=sheet.sheet_state != "visible"))
    return pieces


def extract_other_workbook(data: bytes) -> list[Piece]:
    """Extract `.xls`, `.xlsb` or `.ods`, which openpyxl does not read."""
    from python_calamine import CalamineWorkbook

    book, pieces = CalamineWorkbook.from_filelike(io.BytesIO(data)), []
    for sheet in map(book.get_sheet_by_name, book.sheet_names):
        rows = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            _fill_down(rows[top : bottom + 1], left)
        pieces.append(_sheet(sheet.name, rows))
    return pieces


def embedded_objects(archive: ZipFile, markers: Markers) -> Iterator[str]:
    """Yield a marker for each picture of an `.ods` or `.xlsb` file, and for each of its charts."""
    for name in archive.namelist():
        if re.fullmatch(r"(?:Pictures|media|xl/media)/[^/]+", name):
            yield markers.image_file(archive.read(name))
        elif re.fullmatch(r"Object[^/]*/content\.xml|xl/charts/chart\d+\.xml", name):
            yield markers.gap("chart")


def _transitional(data: bytes) -> bytes:
    """Give a Strict workbook the usual namespaces, which are all that openpyxl knows."""
    archive, converted = ZipFile(io.BytesIO(data)), io.BytesIO()
    if not _STRICT.search(archive.read("xl/workbook.xml")):
        return data
    with ZipFile(converted, "w") as copy:
        for name in archive.namelist():
            usual = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", archive.read(name))
            copy.writestr(name, usual)
    return converted.getvalue()


def _sheet(name: str, rows: _Rows, notes: Iterable[str] = (), *, hidden: bool = False) -> Piece:
    gaps = _gaps(rows)
    shown = table(((cell.shown for cell in row) for row in rows), gaps)
    differs = any(cell.shown != cell.exact for row in rows for cell in row)
    exact = table(((cell.exact for cell in row) for row in rows), gaps) if differs else ""
    text, heading = paragraphs(shown, *notes), f"## Sheet: {name}{' (hidden)' * hidden}"
    return Piece(f"sheet {name}", text and f"{heading}\n\n{text}", exact=exact)


def _gaps(rows: _Rows) -> set[int]:
    """Find the empty rows that may part two tables: those below some rows, and above text."""
    filled = [n for n, row in enumerate(rows) if any(cell.shown.strip() for cell in row)]
    return {
        below - 1
        for above, below in pairwise(filled[2:])
        if below > above + 1
        and all(re.search(r"[^\W\d]|^\s*$", cell.shown) for cell in rows[below])
    }


def _rows(sheet: Any) -> _Rows:
    sheet.reset_dimensions()  # many programs state them wrongly
    return [
        [_EMPTY if c.value is None else cell_text(c.value, c.number_format or "") for c in row]
        for row in sheet.rows
    ]


def _fill_down(rows: _Rows, column: int) -> None:
    """Repeat a merged cell on each of its rows. In a sum, an amount still counts once."""
    if rows and column < len(rows[0]):
        cell = rows[0][column]
        repeated = cell._replace(exact="") if _AMOUNT.fullmatch(cell.exact) else cell
        for row in rows[1:]:
            if any(each.shown for each in row):
                row += [_EMPTY] * (column + 1 - len(row))
                row[column] = repeated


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
