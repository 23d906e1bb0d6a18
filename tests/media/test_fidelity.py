"""A document reaches the model as its author wrote it, or with a marker for what cannot."""

import io
import wave
from email.message import EmailMessage
from zipfile import ZipFile

import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from pptx.oxml import parse_xml

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Passage
from termchat.media.attachments import load_attachment, load_path
from termchat.media.decoding import decode_text
from termchat.media.formats.markers import Markers
from termchat.media.formats.word import extract_word
from termchat.media.images import load_image
from termchat.media.pictures import all_pictures, load_pictures
from termchat.media.sections import code_pages_of, document_text, left_out_of
from tests.support import office, samples

pytestmark = pytest.mark.usefixtures("one_child")
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
DRAWING = "http://schemas.openxmlformats.org/drawingml/2006"
MAIN = (
    f'xmlns:a="{DRAWING}/main" xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main"'
)


def text(data, name="file"):
    [document] = load_attachment(data, name)
    return document_text(document)


def run(words, style=""):
    return f'<r><rPr>{style}</rPr><t xml:space="preserve">{words}</t></r>'


def maths(words):
    return f"<m:r><m:t>{words}</m:t></m:r>"


def cells(*contents):
    return "".join(f"<tc><p>{each}</p></tc>" for each in contents)


RAISED = '<vertAlign w:val="superscript"/>'
BOX = '<sdt><sdtPr><w14:checkbox><w14:checked w14:val="{}"/></w14:checkbox></sdtPr></sdt>'.format
PARAGRAPHS = {
    "4 x 10⁻⁶": run("4 x 10") + run("-", RAISED) + run("6", RAISED),
    "250^(a) on the 1st": run("250") + run("a", RAISED) + run(" on the 1") + run("st", RAISED),
    "250¹ by a style": run("250") + run("1", '<rStyle w:val="Mark"/>') + run(" by a style"),
    "H₂O": run("H") + run("2", '<vertAlign w:val="subscript"/>') + run("O"),
    "~~Lunch~~": run("Lunch", "<dstrike/>"),
    "[ ] Fish [x] Beans": BOX(0) + run(" Fish ") + BOX(1) + run(" Beans"),
    "Figure 3": run("Figure ") + f'<fldSimple w:instr="SEQ Figure">{run(3)}</fldSimple>',
    "東京": f"<r><ruby><rt>{run('とうきょう')}</rt><rubyBase>{run('東京')}</rubyBase></ruby></r>",
    r"$s=\frac{37}{41}$": f"<m:oMath>{maths('s=')}<m:f><m:num>{maths(37)}</m:num>"
    f"<m:den>{maths(41)}</m:den></m:f></m:oMath>",
    r"$∑_{i} \sqrt{(x+1)^{2}}$": '<m:oMathPara><m:oMath><m:nary><m:naryPr><m:chr m:val="∑"/>'
    f"</m:naryPr><m:sub>{maths('i')}</m:sub><m:sup/><m:e><m:rad><m:deg/><m:e><m:sSup><m:e><m:d>"
    f"<m:e>{maths('x+1')}</m:e></m:d></m:e><m:sup>{maths(2)}</m:sup></m:sSup></m:e></m:rad></m:e>"
    "</m:nary></m:oMath></m:oMathPara>",
    "Plan\n\nIn an oval": run("Plan") + "<r><pict><v:oval><v:textbox><txbxContent>"
    f"<p>{run('In an oval')}</p></txbxContent></v:textbox></v:oval></pict></r>",
    "[embedded object 1, not shown: Viz]": '<r><object><v:OLEObject ProgID="Viz"/></object></r>',
    "Old\n\n[unknown part 1, not shown: New]": run("Old") + f"<future>{run('New')}</future>",
}


@pytest.mark.parametrize("expected", PARAGRAPHS)
def test_a_paragraph_of_word_keeps_its_meaning(expected):
    style = f'<style w:type="character" w:styleId="Mark"><rPr>{RAISED}</rPr></style>'
    assert text(office.word_of(f"<p>{PARAGRAPHS[expected]}</p>", styles=style)) == expected


def test_a_table_of_word_keeps_struck_text_and_the_column_of_a_late_row():
    late = '<trPr><gridBefore w:val="1"/></trPr>' + cells(run(80, "<strike/>") + run(" 65"))
    table = f"<tbl><tr>{cells(run('Item'), run('Price'))}</tr><tr>{late}</tr></tbl>"
    assert text(office.word_of(table)) == "| Item | Price |\n|---|---|\n| | ~~80~~ 65 |"


def clauses(*places):
    """A place is a list and a depth, or the name of a style."""
    levels = [(4, "decimal", "%1"), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)")]
    definition = "".join(
        f'<lvl w:ilvl="{n}"><start w:val="{start}"/><numFmt w:val="{form}"/>'
        f'<lvlText w:val="{shown}"/></lvl>'
        for n, (start, form, shown) in enumerate([*levels, (9, "upperRoman", "%4.")])
    )
    anew = '<lvlOverride w:ilvl="0"><startOverride w:val="1"/></lvlOverride>'
    lists = f'<abstractNum w:abstractNumId="0">{definition}</abstractNum>' + "".join(
        f'<num w:numId="{n}"><abstractNumId w:val="0"/>{anew * (n == 3)}</num>' for n in (1, 2, 3)
    )
    numbered = '<numPr><numId w:val="{}"/><ilvl w:val="{}"/></numPr>'.format
    styles = f'<style w:type="paragraph" w:styleId="Clause"><pPr>{numbered(1, 1)}</pPr></style>'
    styles += '<style w:type="paragraph" w:styleId="Bold"><basedOn w:val="Clause"/></style>'
    marks = (f'<pStyle w:val="{p}"/>' if isinstance(p, str) else numbered(*p) for p in places)
    body = "".join(f"<p><pPr>{mark}</pPr>{run('x')}</p>" for mark in marks)
    pieces = extract_word(ZipFile(io.BytesIO(office.word_of(body, lists, styles))), Markers())
    return [line.removesuffix("x").strip() for line in pieces[0].text.split("\n\n")]


def test_clauses_have_the_numbers_that_word_shows():
    shown = {
        "4": (1, 0),
        "4.1": (1, 1),
        "(a)": (1, 2),
        "(b)": (1, 2),
        "IX.": (1, 3),
        "": "Normal",
        "4.2": "Bold",
        "4.3": (2, 1),
        "5": (2, 0),
        "5.1": "Clause",
        "1": (3, 0),
        "2": (3, 0),
    }
    assert clauses(*shown.values()) == list(shown)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=12))
def test_no_two_clauses_share_a_number(depths):
    numbers = [tuple(map(int, each.split("."))) for each in clauses(*((1, d) for d in depths))]
    assert numbers == sorted(set(numbers))


def test_a_web_page_keeps_its_meaning():
    source = (
        "<html><p>10<sup>6</sup> <span style='text-decoration: line-through'>old</span> "
        "<input type=checkbox checked> <math alttext='x^2'><mi>x</mi></math> <embed src=a>end</p>"
        "<ol type=a start=2><li>Bee</ol><table><tr><td>m<sup>2</sup><td><del>80</del> 65</table>"
    )
    assert document_text(DocumentPart("a.html", source.encode(), readable=True)) == (
        "10⁶ ~~old~~ [x] $x^2$ [embedded object 1, not shown]end\n\n- b. Bee\n\n"
        "| m² | ~~80~~ 65 |\n|---|---|"
    )


def test_a_slide_show_gives_its_charts_smartart_comments_and_newer_shapes():
    deck = pptx.Presentation()
    slide, figures = deck.slides.add_slide(deck.slide_layouts[6]), CategoryChartData()
    figures.categories = ["North", "South"]
    figures.add_series("2026", (12.5, 9))
    chart = slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures).chart
    chart.chart_title.text_frame.text = "Jam"

    def relate(kind, xml):
        part = Part(PackURI(f"/ppt/{kind}.xml"), "text/xml", slide.part.package, xml.encode())
        return slide.part.relate_to(part, f"{RELATIONSHIPS}/{kind}")

    words = "<a:p><a:r><a:t>{}</a:t></a:r></a:p>".format
    points = "".join(f'<pt modelId="{w}"><t>{words(w)}</t></pt>' for w in ("Cook", "Mate", "Boss"))
    links = '<cxn srcId="Boss" destId="Cook" srcOrd="1"/><cxn srcId="Boss" destId="Mate"/>'
    diagram = relate("diagramData", f"<dataModel {MAIN}>{points}{links}</dataModel>")
    relate("comments", f"<p:cmLst {MAIN}><p:cm><p:text>Too few</p:text></p:cm></p:cmLst>")
    frame = (
        f'<p:graphicFrame {MAIN} xmlns:r="{RELATIONSHIPS}"><p:xfrm><a:off x="0" y="5"/></p:xfrm>'
        f'<a:graphic><a:graphicData uri="d"><relIds r:dm="{diagram}"/></a:graphicData></a:graphic>'
        "</p:graphicFrame>"
    )
    shape = slide.shapes.add_textbox(0, 9, 9, 9)
    shape.text = "10"
    (raised := shape.text_frame.paragraphs[0].add_run()).text = "6"
    raised.font._element.set("baseline", "30000")
    either = parse_xml("<AlternateContent><Choice/><Fallback/></AlternateContent>")
    slide.shapes.element.extend([parse_xml(frame), either])
    either[0].append(shape.element)
    packed = ZipFile(io.BytesIO(office.saved(deck)))
    show = {
        n: packed.read(n).replace(b"presentation.main", b"slideshow.main")
        for n in packed.NameToInfo
    }
    assert text(office.archive(show)) == (
        "## Slide 1\n\nChart: Jam\n\n| Chart | North | South |\n|---|---|---|\n| 2026 | 12.5 | 9 |"
        "\n\n- Boss\n  - Mate\n  - Cook\n\n10⁶\n\nComment: Too few"
    )


def placed(*words):
    return b"".join(b"BT /F 10 Tf %d %d Td (%s) Tj ET " % (x, y, w.encode()) for x, y, w in words)


@pytest.mark.parametrize("turned", [False, True])
def test_an_empty_cell_of_a_pdf_keeps_its_column(turned):
    content = placed(
        *[(72, 500, "Item"), (200, 500, "In"), (300, 500, "Out"), (400, 500, "Balance")],
        *[(72, 486, "Pay day"), (230, 486, "75.00"), (410, 486, "175.00")],
        *[(72, 472, "Rent"), (310, 472, "60.00"), (410, 472, "115.00")],
        (72, 400, "Thank you."),
    )
    data = office.drawn(b"0 1 -1 0 612 0 cm " * turned + content, b"/Rotate 90" * turned)
    assert text(data) == (
        "| Item | In | Out | Balance |\n|---|---|---|---|\n| Pay day | 75.00 |  | 175.00 |\n"
        "| Rent |  | 60.00 | 115.00 |\n\nThank you."
    )


@pytest.mark.parametrize(("rise", "expected"), [(4, "10⁶"), (6, "10⁶"), (-2, "10₆"), (0, "106")])
def test_a_raised_figure_of_a_pdf_stays_apart(rise, expected):
    line = b"(4 x 10) Tj /F 8 Tf %d Ts (6) Tj /F 12 Tf 0 Ts ( cells) Tj 0 -14 Td (Next) Tj" % rise
    assert (
        text(office.drawn(b"BT /F 12 Tf 72 700 Td %s ET" % line)) == f"4 x {expected} cells\nNext"
    )


def test_a_table_whose_rows_are_each_one_run_of_text_keeps_its_columns():
    rows = (
        b"[(Item) -20000 (In) -3000 (Out)] TJ 0 -14 Td [(Pay) -20200 (75)] TJ 0 -14 Td "
        b"[(Rent for the little flat in Mill Hill, till April) -8000 (60)] TJ"
    )
    table = text(office.drawn(b"BT /F 10 Tf 72 700 Td %s ET" % rows))
    assert table.endswith(
        "| Pay | 75 |  |\n| Rent for the little flat in Mill Hill, till April |  | 60 |"
    )


def test_an_arabic_ligature_keeps_the_order_of_its_letters():
    assert text(office.drawn(b"BT /A 12 Tf 72 700 Td (acb) Tj ET")) == "سلام"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (b"114 703.2 m 128 703.2 l S", "Price is ~~80~~95 now"),
        (b"72 703 38 0.6 re f", "~~Price is~~ 8095 now"),
        (b"114 698.5 m 128 698.5 l S", "Price is 8095 now"),
        (b"20 703.2 m 500 703.2 l S", "Price is 8095 now"),
    ],
)
def test_a_line_drawn_through_a_pdfs_text_strikes_it_out(rule, expected):
    page = office.drawn(b"BT /F 12 Tf 72 700 Td (Price is 8095 now) Tj ET " + rule)
    assert text(page) == expected


def test_a_pdf_gives_its_notes_and_what_they_mark():
    notes = (
        b"/Annots[<</Subtype/Text/Rect[0 0 9 9]/Contents(Ask Jo)>>"
        b"<</Subtype/StrikeOut/Rect[70 698 140 710]>><</Subtype/Ink/Rect[0 0 9 9]>>]"
    )
    assert text(office.drawn(placed((72, 700, "Fence 900")), notes)) == (
        "Fence 900\n\nNote: Ask Jo\nStruck out: “Fence 900”\n[handwriting 1, not shown]"
    )


def test_a_drawn_chart_is_a_picture_but_a_shaded_cell_is_not():
    bars = b"0 0 1 rg 72 300 30 90 re f 120 300 30 50 re f 0 g "
    cell = b"0.5 g 70 690 200 30 re f 0 g 70 600 200 30 re S "
    words = placed((72, 700, "Sales"))
    assert text(office.drawn(bars + words)) == "[picture on page 1, not shown]\n\nSales"
    assert text(office.drawn(cell + words)) == "Sales"


def mail():
    message, earlier = EmailMessage(), EmailMessage()
    message["From"], message["Subject"], earlier["Subject"] = "Jo <jo@example.org>", "Café", "Old"
    earlier.set_content("It was £5.", charset="cp1252")
    message.set_content("See the HTML.")
    message.add_alternative("<p>It costs €385.</p>", subtype="html", cte="base64")
    message.add_attachment(earlier, filename="old.eml")
    files = {"a.pdf": samples.pdf("Invoice"), "b.zip": office.archive({"a": "b"})}
    for name, data in {**files, "c.png": samples.encoded(samples.disc("red"))}.items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r", b" \n"])
def test_a_mail_gives_its_headers_its_text_and_its_attachments(line_end):
    assert text(mail().replace(b"\n", line_end), "a.eml").split("\n\n") == [
        "From: Jo <jo@example.org>\nSubject: Café",
        "It costs €385.",
        *("## Attachment: old.eml", "Subject: Old", "It was £5."),
        *("## Attachment: a.pdf", "Invoice", "## Attachment: b.zip"),
        "[attached file 1, not shown: it is a binary file (an archive, or a kind of document that "
        "is not read)]",
        *("## Attachment: c.png", "[picture 1, not shown]"),
    ]


def test_text_that_only_resembles_a_mail_stays_as_it_is():
    assert text(b"from: a\nto: b\n\nnote: c\n", "a.yaml") == "from: a\nto: b\n\nnote: c\n"


RTF = (
    rb"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}Cr\'e8me \u8364? 10{\super 6} {\strike 80}\par}"
)


def test_rtf_gives_its_text():
    assert text(RTF) == text(RTF.decode().encode("utf-16")) == "Crème € 10⁶ ~~80~~"
    assert text(RTF.replace(b"Cr", "Пр😀".encode())).startswith("Пр😀ème")


@pytest.mark.parametrize("data", [RTF, mail()], ids=["rtf", "mail"])
def test_what_an_earlier_release_stored_as_source_reads_as_it_did(data):
    assert document_text(DocumentPart("a.eml", data)) == decode_text(data, "a.eml")


def pictured_slide(image):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_picture(io.BytesIO(image), 0, 0)
    return office.saved(deck)


def pictured_open_text(image):
    import odfdo

    document = odfdo.Document("text")
    frame = odfdo.Frame.image_frame(document.add_file(io.BytesIO(image)))
    document.body.append(paragraph := odfdo.Paragraph("See"))
    paragraph.append(frame)
    return office.saved(document)


def pictured_sheet(image):
    from openpyxl import Workbook
    from openpyxl.drawing.image import Image

    book = Workbook()
    book.active.add_image(Image(io.BytesIO(image)))
    return office.saved(book)


def pictured_mail(image):
    message = EmailMessage()
    message["From"] = "jo@example.org"
    message.set_content("<p>See <img src='cid:a@b'>", subtype="html")
    message.add_related(image, "image", "png", cid="<a@b>")
    return message.as_bytes()


PICTURED = {
    "sheet": pictured_sheet,
    "word": lambda _: office.illustrated("See", samples.disc("red")),
    "slides": pictured_slide,
    "open text": pictured_open_text,
    "mail": pictured_mail,
    "rtf": lambda image: rb"{\rtf1 See {\pict\pngblip %s}}" % image.hex().encode(),
}


@pytest.mark.parametrize("kind", PICTURED)
def test_a_picture_is_counted_named_as_left_out_and_can_be_loaded(kind):
    [document] = load_attachment(PICTURED[kind](samples.encoded(samples.disc("red"))), "a")
    assert (document.pictures, all_pictures(document)) == (1, ["picture 1"])
    assert left_out_of(document, vision=False)["a: picture 1"] == "this model reads text only"
    assert not left_out_of(document)
    [picture] = load_pictures([Passage("a", "picture 1", "")], [document])
    assert load_image(picture, 10**6).getpixel((128, 128)) == (255, 0, 0)


def test_a_damaged_chart_or_picture_costs_only_itself():
    deck, figures = pptx.Presentation(io.BytesIO(office.slides())), CategoryChartData()
    figures.categories = ["North"]
    figures.add_series("2026", (1,))
    deck.slides[2].shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)
    packed = ZipFile(io.BytesIO(office.saved(deck)))
    parts = {
        name: packed.read(name).replace(b'idx="0"><', b'idx="x"><') for name in packed.NameToInfo
    }
    assert text(office.archive(parts)).endswith("Thanks\n\n[chart 1, not shown]")
    data = office.illustrated("See", samples.disc("red"))
    at = data.index(b"media/image1.png") + 60
    assert text(data[:at] + bytes(9) + data[at + 9 :]) == "See\n\n[drawing 1, not shown]"


def test_a_folder_names_its_guessed_code_pages_and_its_pictures(tmp_path):
    files = {"a.txt": samples.TEXTS["cp1251"].encode("cp1251"), "b.txt": "é", "c.eml": mail()}
    samples.write_files(tmp_path / "f", files)
    [folder] = load_path(tmp_path / "f")
    assert (folder.encoding, code_pages_of(folder)) == ("cp1251", {"f/a.txt": "cp1251"})
    assert list(left_out_of(folder)) == ["f/c.eml: attached file 1", "f/c.eml: picture 1"]


def silence():
    with wave.open(output := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    return output.getvalue()


@pytest.mark.parametrize("start", [silence(), b"ID3\3", b"fLaC", b"OggS", b"\0\0\0\x20ftypM4A "])
def test_audio_is_refused_as_audio(start):
    with pytest.raises(TermchatError, match=r"memo is an audio file\. .* a transcript"):
        load_attachment(start + bytes(300), "memo")
