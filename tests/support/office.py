"""Generates office documents, books, notebooks and forms, each about a harbour."""

import io
import json
from datetime import date, datetime
from zipfile import ZipFile

from tests.support.samples import encoded, pdf_of


def saved(document) -> bytes:
    document.save(output := io.BytesIO())
    return output.getvalue()


def archive(files: dict[str, str | bytes]) -> bytes:
    with ZipFile(output := io.BytesIO(), "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return output.getvalue()


def word() -> bytes:
    import docx

    document = docx.Document()
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    document.add_paragraph("Draft of 3 March.")
    document.add_heading("Harbour fees", 1)
    paragraph = document.add_paragraph("The pier_fee rose by 2*3 euros.")
    document.add_comment(paragraph.runs, "Ask the council.", author="Editor")
    document.add_paragraph("Dredging", "List Bullet")
    document.add_heading("Berths", 2)
    table = document.add_table(2, 2)
    for index, text in enumerate(["Berth", "Depth", "North | East", "7 m"]):
        table.cell(*divmod(index, 2)).text = text
    return saved(document)


def excel() -> bytes:
    import openpyxl
    from openpyxl.comments import Comment

    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    sheet.append(["Day", "Left at", "Share", "Code", "Fee", "Twice"])
    sheet.append([date(2026, 3, 1), datetime(2026, 3, 1, 9, 30), 0.125, 1234, 0.1 + 0.2, "=E2*2"])
    sheet["C2"].number_format, sheet["D2"].number_format = "0.0%", "00000"
    sheet["E2"].comment = Comment("Before tax", "Editor")
    book.create_sheet("Empty")
    book.create_sheet("Crew")["C5"] = "Pilot"
    return saved(book)


def slides() -> bytes:
    import pptx

    deck = pptx.Presentation()
    for title in ("Harbour", "Berths", "Thanks"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    table = deck.slides[1].shapes.add_table(2, 2, 0, 0, 900, 900).table
    for index, text in enumerate(["Berth", "Depth", "North", "7 m"]):
        table.cell(*divmod(index, 2)).text = text
    deck.slides[1].notes_slide.notes_text_frame.text = "Mention the tide."
    return saved(deck)


def open_text() -> bytes:
    import odfdo

    document = odfdo.Document("text")
    document.body.clear()
    paragraph, table = odfdo.Paragraph("The pier_fee rose."), odfdo.Table("Berths")
    paragraph.insert_note(after="rose", note_id="n1", citation="1", body="Since March.")
    table.set_values([["Berth", "Depth"], ["North", "7 m"]])
    document.body.extend([odfdo.Header(1, "Harbour fees"), paragraph, table])
    return saved(document)


def epub(**extra: str) -> bytes:
    page = "<html><head><title/></head><body>{}</body></html>".format
    return archive(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container><rootfile full-path="b/p.opf"/></container>',
            "b/p.opf": '<package><item id="z" href="z%20z.xhtml"/><item id="a" href="a.xhtml"/>'
            '<itemref idref="z"/><itemref idref="a"/></package>',
            "b/a.xhtml": page("<p>The tide went out.</p>"),
            "b/z z.xhtml": page("<h1>Arrival</h1><p>The café was shut.</p>"),
            **{f"META-INF/{name}.xml": text for name, text in extra.items()},
        }
    )


def notebook() -> bytes:
    outputs = [
        {"output_type": "stream", "text": ["10%\r100%\n", "\x1b[31m42\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "QUJD" * 500}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Tides"]},
        {"cell_type": "code", "source": ["x = 42\n", "print(x)"], "outputs": outputs},
    ]
    about = {"language_info": {"name": "python"}}
    return json.dumps({"cells": cells, "metadata": about, "nbformat": 4}).encode()


def form(colour="TEAL", ticked=True) -> bytes:
    """A PDF with a text field and a tick box, each beside a printed label."""
    widget = b"<</Type/Annot/Subtype/Widget/F 4"
    state = b"/Yes" if ticked else b"/Off"
    labels = b"BT /F 12 Tf 72 704 Td (Hull colour:) Tj 20 -40 Td (Insured) Tj ET"
    return pdf_of(
        [
            b"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[5 0 R 6 0 R]>>>>",
            b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Annots[5 0 R 6 0 R]"
            b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
            b"<</Length %d>>stream\n%s\nendstream" % (len(labels), labels),
            widget + b"/FT/Tx/T(f1)/V(%s)/Rect[150 700 300 716]>>" % colour.encode(),
            widget
            + b"/FT/Btn/T(f2)/V%s/AS%s/AP<</N<</Yes 4 0 R>>>>" % (state, state)
            + b"/Rect[72 660 86 674]>>",
        ]
    )


def word_of(body: str, numbering: str = "", styles: str = "") -> bytes:
    """A Word file with this XML as its body, in which a name without a prefix is Word's own."""
    main = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    spaces = (
        f'xmlns="{main}" xmlns:w="{main}" xmlns:v="urn:schemas-microsoft-com:vml" '
        'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
        'xmlns:w14="http://schemas.microsoft.com/office/word/2010/wordml"'
    )
    return archive(
        {
            "[Content_Types].xml": "<Types/>",
            "word/document.xml": f"<document {spaces}><body>{body}</body></document>",
            "word/numbering.xml": f"<numbering {spaces}>{numbering}</numbering>",
            "word/styles.xml": f"<styles {spaces}>{styles}</styles>",
        }
    )


def illustrated(*items) -> bytes:
    """A Word file with a paragraph for each text, and a picture for each image."""
    import docx

    document = docx.Document()
    for item in items:
        if isinstance(item, str):
            document.add_paragraph(item)
        else:
            document.add_picture(io.BytesIO(encoded(item)))
    return saved(document)


def drawn(content: bytes, page: bytes = b"", *more: bytes) -> bytes:
    """A PDF of one page. The font `/A` shows `a` as meem, `b` as seen, and `c` as lam-alef."""
    letters = b"3 beginbfchar <61> <0645> <62> <0633> <63> <06440627> endbfchar"
    font = b"/Type/Font/Subtype/Type1/BaseFont/Helvetica"
    return pdf_of(
        [
            b"<</Type/Catalog/Pages 2 0 R>>",
            b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R%s" % page
            + b"/Resources<</Font<</F<<%s>>/A<<%s/ToUnicode 5 0 R>>>>>>>>" % (font, font),
            *(b"<</Length %d>>stream\n%s\nendstream" % (len(s), s) for s in (content, letters)),
            *more,
        ]
    )
