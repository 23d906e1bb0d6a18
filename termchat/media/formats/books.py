"""Extracts running text: Word, OpenDocument and EPUB."""
# mypy: disable-error-code="import-untyped"

import io
import posixpath
import re
from collections.abc import Callable
from urllib.parse import unquote
from zipfile import ZipFile

from bs4 import BeautifulSoup

from termchat.media.formats.markup import by_heading, extract_html
from termchat.media.formats.result import Piece, UnreadableError, paragraphs

_WORD_STYLES = "comment-reference => sup\np[style-name='Title'] => h1:fresh"
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")


def extract_word(data: bytes, archive: ZipFile) -> list[Piece]:
    import mammoth

    html = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map=_WORD_STYLES,
        convert_image=mammoth.images.img_element(lambda _: {}),
    ).value
    margins = [
        f"Page {found[1]}: {text}"
        for found in filter(None, map(_MARGIN.fullmatch, archive.namelist()))
        for paragraph in _xml(archive, found[0]).find_all("p")
        if (text := "".join(run.get_text() for run in paragraph.find_all("t")).strip())
    ]
    html = re.sub(r' ?<a href="#[a-z]+-ref-\d+">↑</a>', "", html)
    return [*extract_html(html), Piece("header and footer", paragraphs(*dict.fromkeys(margins)))]


def extract_open_text(data: bytes) -> list[Piece]:
    import odfdo

    markdown = str(odfdo.Document(io.BytesIO(data)).to_markdown())
    # Escapes would hide `file_name` from a search, and a table's padding costs tokens.
    markdown = re.sub(r"\\([_*\[\]<>`~.!-])", r"\1", markdown)
    return by_heading(re.sub(r"(?<! ) {2,}\|", " |", markdown))


def extract_epub(archive: ZipFile, report: Callable[[float], None]) -> list[Piece]:
    index = str(_xml(archive, "META-INF/container.xml").find_all("rootfile")[0]["full-path"])
    package, locked = _xml(archive, index), set()
    files = {item["id"]: unquote(str(item["href"])) for item in package.find_all("item")}
    if (name := "META-INF/encryption.xml") in archive.namelist():
        locked = {unquote(str(c["URI"])) for c in _xml(archive, name).find_all("CipherReference")}
    pieces, chapters = [], package.find_all("itemref")
    for number, chapter in enumerate(chapters, 1):
        path = posixpath.normpath(posixpath.join(posixpath.dirname(index), files[chapter["idref"]]))
        if path in locked:
            raise UnreadableError("is an EPUB that is encrypted with DRM. Use a copy without it.")
        # An HTML parser takes XHTML's <title/> for an opening tag that swallows the rest.
        html = re.sub(rb"<(title|script|style)\b[^<>]*/>", b"", archive.read(path))
        pieces += [Piece(p.where or f"chapter {number}", p.text) for p in extract_html(html)]
        report(number / len(chapters))
    return pieces


def _xml(archive: ZipFile, name: str) -> BeautifulSoup:
    return BeautifulSoup(archive.read(name), "xml")
