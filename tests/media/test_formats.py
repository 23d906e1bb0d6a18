from dataclasses import replace

import pytest

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message, Range
from termchat.media.attachments import load_attachment, load_path
from termchat.media.layout import lay_out
from termchat.media.sections import document_text, is_html, sections_of
from tests.support import office, samples

PAGE = (
    "<!DOCTYPE html><html><head><title>Pier</title><style>p {color: red}</style></head><body>"
    "<nav><a href='/'>Home</a></nav><script>track()</script><p hidden>Unseen</p>"
    "<h2>Times</h2><p>It opens at <a href='https://example.org/t'>nine</a> &amp; shuts at five.</p>"
    "<table><tr><th>Day<th>Fee<tr><td rowspan=2>Mon<td>3<tr><td>4</table>"
)
pytestmark = pytest.mark.usefixtures("one_child")


def pieces(data, name="file", **options):
    [document] = load_attachment(data, name, **options)
    return {section.where: section.text for section in sections_of(document)}


def test_word_keeps_headings_tables_lists_comments_and_its_footer():
    found = pieces(office.word())
    assert list(found) == ["", "Harbour fees", "Berths", "header and footer"]
    assert found["Harbour fees"].startswith("# Harbour fees\n\nThe pier_fee rose by 2*3 euros.")
    assert found["Harbour fees"].endswith("- Dredging")
    assert "| Berth | Depth |\n|---|---|\n| North \\| East | 7 m |" in found["Berths"]
    assert "Ask the council." in found["Berths"]
    assert found["header and footer"] == "Page footer: Confidential"


def test_excel_shows_sheets_dates_formulas_and_notes_as_a_person_sees_them():
    assert pieces(office.excel()) == {
        "sheet Sales": "## Sheet: Sales\n\n| Day | Left at | Share | Code | Fee | Twice |\n"
        "|---|---|---|---|---|---|\n"
        "| 2026-03-01 | 2026-03-01 09:30:00 | 12.5% | 01234 | 0.3 | =E2*2 |\n\n"
        "Note on E2: Before tax",
        "sheet Crew": "## Sheet: Crew\n\n| Pilot |\n|---|",
    }


def test_slides_keep_their_numbers_tables_and_notes_within_a_range():
    assert pieces(office.slides(), part=Range(2, 9)) == {
        "slide 2": "## Slide 2: Berths\n\n| Berth | Depth |\n|---|---|\n| North | 7 m |\n\n"
        "Speaker notes: Mention the tide.",
        "slide 3": "## Slide 3: Thanks",
    }


def test_open_document_text_keeps_headings_tables_and_footnotes():
    [(where, text)] = pieces(office.open_text()).items()
    assert where == "Harbour fees"
    for wanted in ("# Harbour fees", "The pier_fee rose", "Since March.", "| North | 7 m |"):
        assert wanted in text


def test_a_book_is_read_in_the_order_of_its_spine():
    assert list(pieces(office.epub()).items()) == [
        ("Arrival", "# Arrival\n\nThe café was shut."),
        ("chapter 2", "The tide went out."),
    ]


def test_a_notebook_gives_its_cells_and_outputs_without_the_pictures():
    assert pieces(office.notebook(), "tides.ipynb") == {
        "cell 1": "# Tides",
        "cell 2": "```python\nx = 42\nprint(x)\n```\n\n"
        "Output:\n```\n100%\n42\n[picture 1, not shown]\n```",
    }


@pytest.mark.parametrize(("ticked", "mark"), [(True, "[x] ticked"), (False, "[ ] not ticked")])
def test_a_filled_form_gives_each_answer_with_its_label(ticked, mark):
    text = pieces(office.form(ticked=ticked))["p. 1"]
    assert text.endswith(f"- Hull colour (f1): TEAL\n- Insured (f2): {mark}")


def test_a_blank_form_gives_its_labels_alone():
    assert pieces(office.form("", ticked=False)) == {"p. 1": "Hull colour:\nInsured"}


def test_a_form_or_notebook_that_the_first_release_stored_reads_as_it_did():
    assert document_text(DocumentPart("a.pdf", office.form())) == "Hull colour:\nInsured"
    assert document_text(DocumentPart("a.ipynb", office.notebook())) == office.notebook().decode()


def test_a_web_page_is_source_until_it_is_switched(tmp_path):
    (tmp_path / "pier.html").write_text(PAGE)
    [page] = load_path(tmp_path / "pier.html")
    assert is_html(page) and document_text(page) == PAGE
    assert load_path(tmp_path / "pier.html:text") == [replace(page, readable=True)]
    assert document_text(replace(page, readable=True)) == (
        "# Pier\n\n## Times\n\nIt opens at nine & shuts at five.\n\n"
        "| Day | Fee |\n|---|---|\n| Mon | 3 |\n| Mon | 4 |"
    )


def test_a_page_that_is_only_a_script_stays_source():
    source = b"<html><script>draw()</script></html>"
    assert document_text(DocumentPart("app.html", source, readable=True)) == source.decode()


def test_a_range_of_pages_keeps_their_numbers_and_is_named_to_the_model():
    [part] = load_attachment(samples.pdf("One", "Two", "Three", "Four"), "r.pdf", part=Range(2, 3))
    assert [section.where for section in sections_of(part)] == ["p. 2", "p. 3"]
    assert lay_out(Message(parts=(part,))) == ["r.pdf, pages 2-3:\n```\nTwo\n\nThree\n```"]


def test_a_range_of_a_scan_gives_those_pages():
    scan = samples.scanned_pdf(*[samples.disc("red", (8, 8))] * 60)
    names = [page.name for page in load_attachment(scan, "scan.pdf", part=Range(59, 70))]
    assert names == ["scan-page-59.jpg", "scan-page-60.jpg"]


def compound(stream):
    return b"\xd0\xcf\x11\xe0" + bytes(100) + f"{stream}\0".encode("utf-16-le")


LOCKED_TEXT = {
    "mimetype": "application/vnd.oasis.opendocument.text",
    "META-INF/manifest.xml": "<manifest:encryption-data/>",
}
REFUSALS = {
    "half a document": (lambda: office.word()[:3000], "is damaged or cut short"),
    "bad XML": (lambda: office.archive({"xl/workbook.xml": "<"}), "is damaged or cut short"),
    "half a notebook": (lambda: office.notebook()[:90], "is damaged or cut short"),
    "Office password": (lambda: compound("EncryptedPackage"), "is encrypted"),
    "OpenDocument password": (lambda: office.archive(LOCKED_TEXT), "is encrypted"),
    "DRM": (lambda: office.epub(encryption='<CipherReference URI="b/a.xhtml"/>'), "is an EPUB"),
    "old Word": (lambda: compound("WordDocument"), "is in the old .doc format"),
    "archive": (lambda: office.archive({"a.txt": "text"}), "is a binary file (an archive"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_file_that_cannot_be_read_is_refused_by_name(case):
    make, cause = REFUSALS[case]
    with pytest.raises(TermchatError) as raised:
        load_attachment(make(), "thing.ipynb")
    assert raised.value.message.startswith(f"thing.ipynb {cause}")
