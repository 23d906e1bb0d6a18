import codecs
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.media import extraction
from termchat.media import files as media_files
from termchat.media.decoding import decode, decode_document, decode_text
from termchat.media.sections import document_text
from tests.support import samples

PROSE = "Größe: 3 €\n\t日本語のテキスト 🙂\nlast line\n"
MISJUDGED = pytest.mark.xfail(strict=True, reason="chardet takes it for another code page")


def document(source):
    return DocumentPart("report", source)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_unicode_reads_the_same_in_each_form(mark, encoding, line_end):
    assert decode_text(mark + PROSE.replace("\n", line_end).encode(encoding), "a") == PROSE


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *samples.TEXTS.items(),
        pytest.param("cp1252", "naïve", marks=MISJUDGED),
        pytest.param("cp1252", "£5 at 25 °C ± 2", marks=MISJUDGED),
        ("cp1252", "café au lait, s'il vous plaît"),
        ("cp1252", "São João não é avô"),
        ("cp1252", "Blåbærsyltetøy på skiva"),
        pytest.param(
            "cp1252", "name,city\nJosé,Zürich\nFrançois,Málaga\nSøren,Århus\n", marks=MISJUDGED
        ),
        ("cp1250", "Dzień dobry, proszę się częstować."),
        ("cp1251", "Привет"),
        ("cp1257", "Labrīt, kā jums klājas? Šodien ir ļoti jauks laiks."),
    ],
)
@pytest.mark.parametrize("lead_in", ["", "x = 1\n" * 20_000], ids=["alone", "after ASCII"])
def test_a_windows_code_page_is_recognised(encoding, text, lead_in):
    assert decode_text((lead_in + text).encode(encoding), "a") == lead_in + text


def test_a_short_table_in_japanese_is_not_taken_for_korean():
    text = "id,name,city\n1,みかん,愛媛県\n2,さくらんぼ,山形県\n3,いちご,栃木県\n"
    assert decode_document(text.encode("cp932"), "a") == (text, "cp932")


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("a +AGEAYgBj- b")
@example("~{<:Ky2;S{#,~}")
@example('<meta charset="windows-1251">é')
@example("x = 1\n" * 10**5 + "é")
def test_valid_utf8_is_never_taken_for_a_code_page(text):
    assert decode(text.encode()) == (text, "")


@MISJUDGED
def test_a_stray_byte_in_utf8_is_replaced_alone():
    assert decode_text("größer ".encode() + b"\xff", "a") == "größer \ufffd"


@pytest.mark.parametrize("start", ["The log", "Die Größe"])
def test_a_stray_nul_makes_text_neither_binary_nor_a_code_page(start):
    text = f"{start} was cut off here\0 and went on later.\n"
    assert decode_document(text.encode(), "a") == (text, "")


def test_a_log_with_colours_is_text():
    assert decode_text(b"\x1b[31mfail\x1b[0m\x07\n", "a") == "\x1b[31mfail\x1b[0m\x07\n"


@given(st.binary(max_size=200))
def test_any_bytes_are_refused_or_give_text_that_can_be_saved(data):
    try:
        text = decode_text(data, "blob")
    except TermchatError as error:
        assert "blob is a binary file" in error.message
    else:
        assert text.encode().decode() == text


@pytest.mark.parametrize(
    "data",
    [bytes(500), random.Random(1).randbytes(4000), b"\x7fELF\2\1\1" + bytes(50), b"PK\3\4word/"],
    ids=["zeros", "noise", "program", "docx"],
)
def test_binary_data_is_refused_by_name(data):
    with pytest.raises(TermchatError, match="blob is a binary file"):
        decode_text(data, "blob")


def test_a_pdf_gives_the_text_of_every_page():
    data = samples.pdf("Café menu\nSoup 3 €", "", "Page three")
    assert document_text(document(data)) == "Café menu\nSoup 3 €\n\nPage three"


def test_pdfs_can_be_read_from_several_threads():
    texts = [f"Report {number}" for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda text: document_text(document(samples.pdf(text))), texts)
    assert list(found) == texts


def test_a_scan_has_a_marker_for_its_text():
    scan = document(samples.scanned_pdf(samples.disc("red")))
    assert document_text(scan) == "[scanned page 1, not shown]"


def test_a_pdf_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(extraction, "MAX_SECONDS", 0)
    with pytest.raises(TermchatError, match="report takes more than the limit"):
        document_text(document(samples.pdf("Slow")))


def test_a_file_is_read_again_only_once_it_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(
        media_files, "read_file", lambda path: reads.append(path) or path.read_bytes()
    )
    path = tmp_path / "notes"
    path.write_text("one")
    assert [document_text(document(path)) for _ in range(3)] == ["one"] * 3
    path.write_text("three")
    assert (document_text(document(path)), len(reads)) == ("three", 2)
