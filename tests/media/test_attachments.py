import io
import os
from pathlib import Path

import pypdfium2
import pytest

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, ImagePart
from termchat.media.attachments import MAX_PICTURES, load_attachment
from termchat.media.files import read_stream
from termchat.media.images import load_image
from termchat.media.sections import document_text
from tests.support import samples


def refusal(source, name="", **options):
    with pytest.raises(TermchatError) as raised:
        load_attachment(source, name, **options)
    assert raised.value.kind == "attachment"
    return raised.value.message


@pytest.mark.parametrize("image_format", samples.IMAGE_FORMATS)
def test_an_image_is_known_by_its_content(tmp_path, image_format):
    path = tmp_path / "notes.txt"
    path.write_bytes(samples.encoded(samples.quadrants(), image_format))
    assert load_attachment(path) == [ImagePart("notes.txt", path.read_bytes())]


@pytest.mark.parametrize(
    "text",
    [b"hello", b"BMW sold more cars this year", b"GIF89a is a format", b"It starts %PDF-1.4 too"],
)
def test_text_is_a_document_whatever_it_resembles(text):
    assert load_attachment(text, "photo.png") == [DocumentPart("photo.png", text)]


def test_a_pdf_with_text_is_one_document():
    data = samples.pdf("One", "Two")
    assert load_attachment(data, "paper") == [DocumentPart("paper", data)]


def test_a_scan_becomes_its_pages():
    pages = load_attachment(
        samples.scanned_pdf(samples.disc("red"), samples.disc("blue")), "scan.pdf"
    )
    assert [page.name for page in pages] == ["scan-page-1.jpg", "scan-page-2.jpg"]
    red, blue = (load_image(page, 100).getpixel((5, 5)) for page in pages)
    assert red[0] > 200 > red[2] and blue[2] > 200 > blue[0]


def test_a_scanned_page_among_text_is_pointed_out():
    mixed, output = pypdfium2.PdfDocument(samples.pdf("Cover letter")), io.BytesIO()
    mixed.import_pages(pypdfium2.PdfDocument(samples.scanned_pdf(samples.disc("red"))))
    mixed.save(output)
    [file] = load_attachment(output.getvalue(), "mixed.pdf")
    assert document_text(file) == "Cover letter\n\n[scanned page 2, not shown]"


def test_a_very_long_scan_is_refused():
    data = samples.scanned_pdf(*[samples.disc("red", (8, 8))] * (MAX_PICTURES + 1))
    assert "book is a scan of more than the limit of 50 pages" in refusal(data, "book")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (samples.pdf("Secret", encrypted=True), "is an encrypted PDF"),
        (samples.pdf("Whole")[:60], "is a PDF that is damaged"),
        (samples.encoded(samples.disc("red"))[:300], "is damaged or cut short"),
        (bytes(range(256)), "is a binary file"),
        (b"", "is empty"),
    ],
    ids=["encrypted", "half a PDF", "half a PNG", "binary", "empty"],
)
def test_what_cannot_be_used_is_refused_with_its_cause(data, cause):
    assert refusal(data, "thing").startswith(f"thing {cause}")


def test_a_folder_and_a_missing_file_are_refused(tmp_path):
    assert f"{tmp_path} is a folder" in refusal(tmp_path)
    assert "gone.png does not exist" in refusal(tmp_path / "gone.png")


@pytest.mark.skipif(os.name == "nt", reason="POSIX file types")
def test_pipes_and_devices_are_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "queue")
    assert "queue is a pipe" in refusal(tmp_path / "queue")
    assert "is a device" in refusal(Path(os.devnull))


def test_a_name_that_is_not_unicode_is_repaired():
    assert load_attachment(b"text", "caf\udce9.txt")[0].name == "caf\ufffd.txt"


def test_a_stream_is_read_whole():
    data = bytes(range(256)) * 10_000
    assert read_stream(io.BytesIO(data), "stdin") == data
