import io
from datetime import time, timedelta
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from termchat.media.formats.markers import Markers
from termchat.media.formats.number_formats import cell_text
from termchat.media.formats.sheets import embedded_objects, extract_excel, extract_other_workbook


def workbook(rows, formats=None, merged=()):
    sheet, file = (book := Workbook()).active, io.BytesIO()
    for row in rows:
        sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file)
    return file.getvalue()


def extracted(data):
    return extract_excel(data, lambda _: None)[0]


@pytest.mark.parametrize(
    ("value", "number_format", "shown", "exact"),
    [
        (310.5, "[$€-407]#,##0.00", "€310.50", "310.5 €"),
        (-1234.565, '"$"#,##0.00', "-$1,234.57", "-1234.565 $"),
        (1234.5, "#,##0.00\\ [$€-1]", "1,234.50 €", "1234.5 €"),
        (-12, "#,##0_);[Red](#,##0)", "(12)", "-12"),
        (-12, "0;[Red]0", "-12", "-12"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-", "0 $"),
        (0.0456, "0.0%", "4.6%", "4.56%"),
        (2871, "00000", "02871", "02871"),
        (5551234567, "000\\-000\\-0000", "555-123-4567", "555-123-4567"),
        (2.5, '0.0# "kg"', "2.5 kg", "2.5"),
        (2_460_000, '0.0,,"M"', "2.5M", "2460000"),
        (12345.6, "0.00E+00", "1.23E+04", "12345.6"),
        (2.5, "0", "3", "2.5"),
        (1.5, "# ?/?", "1.5", "1.5"),
        (0.1 + 0.2, "General", "0.3", "0.3"),
        (timedelta(hours=37.5), "[h]:mm", "37:30", "37:30"),
        (timedelta(hours=-1.5), "[h]:mm:ss", "-1:30:00", "-1:30:00"),
        (time(9, 30), "h:mm", "09:30", "09:30"),
    ],
)
def test_a_value_is_written_as_shown_and_kept_exact(value, number_format, shown, exact):
    assert cell_text(value, number_format) == (shown, exact)


def test_a_merged_cell_stands_on_each_of_its_rows_and_an_amount_counts_once():
    rows = [["Room", "Task", "Fee"], ["Garden", "Weed", 9.5], [None, "Mow"], ["Hall", "Dust", 1]]
    data = workbook(rows, merged=["A2:A3", "C2:C3"])
    for piece in (extracted(data), extract_other_workbook(data)[0]):
        assert "| Garden | Mow | 9.5 |" in piece.text
        assert "| Garden | Mow |  |" in piece.exact


def test_a_strict_workbook_reads_like_a_usual_one():
    usual = workbook([["Item", "Cost"], ["Tea", 2]], {"B2": "0.00"})
    source, strict = ZipFile(io.BytesIO(usual)), io.BytesIO()
    with ZipFile(strict, "w") as archive:
        for name in source.namelist():
            data = source.read(name)
            for part in (b"spreadsheetml", b"officeDocument"):
                old = b"schemas.openxmlformats.org/%s/2006/" % part
                data = data.replace(old, b"purl.oclc.org/ooxml/%s/" % part)
            archive.writestr(name, data)
    assert extracted(strict.getvalue()) == extracted(usual)
    assert "| Tea | 2.00 |" in extracted(usual).text


def test_the_pictures_and_charts_of_an_open_document_sheet_leave_markers():
    with ZipFile(io.BytesIO(), "w") as archive:
        for name in ("Pictures/", "Pictures/a.png", "Thumbnails/t.png", "Object 1/content.xml"):
            archive.writestr(name, b"\x89PNG")
        found = list(embedded_objects(archive, Markers()))
    assert found == ["[picture 1, not shown]", "[chart 1, not shown]"]
