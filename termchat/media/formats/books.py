"""Extracts running text: OpenDocument, RTF and EPUB."""
# mypy: disable-error-code="import-untyped"

import io
import posixpath
import re
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from bs4 import BeautifulSoup

from termchat.media.formats.drawings import linked_part
from termchat.media.formats.markers import Markers
from termchat.media.formats.markup import by_heading, extract_html
from termchat.media.formats.result import Piece, UnreadableError
from termchat.media.formats.styles import styled

_RTF_SCRIPT = re.compile(r"\\(super|sub)((?:\s*\\[a-z]+-?\d*+)*+) ?([^\\{}]+)")
_RTF_PICTURE = re.compile(r"\{(?:(?:\\\*)?\\(\w*shppict)\s*\{)?\\pict\b")
_RTF_PICTURE_DATA = re.compile(r"(?i)(?<![\\\w-])(?:\s*[0-9a-f]\s*[0-9a-f]){20,}+")
_RTF_MARGIN = re.compile(r"\{\\(header|footer)[lrf]?\b ?")


def extract_open_text(data: bytes, archive: ZipFile, markers: Markers) -> list[Piece]:
    import odfdo

    document = odfdo.Document(io.BytesIO(data))
    for span in document.body.get_spans():
        style: Any = document.get_style("text", span.style) if span.style else None
        position = ((style and style.get_properties("text")) or {}).get("style:text-position", "0")
        if span.text and not str(position).startswith("0"):
            lowered = str(position).startswith(("sub", "-"))
            span.text = styled(span.text, "lowered" if lowered else "raised")

    def marker(found: re.Match[str]) -> str:
        description = found[1] * (found[1] != "image")
        if "ObjectReplacements" in found[2]:  # a chart, a formula or the like
            return markers.gap("embedded object", description)
        return markers.image_file(linked_part(archive, "", found[2]), description)

    markdown = re.sub(r"!\[(.*?)]\((\S+)\)\n?", marker, str(document.to_markdown()))
    return _by_heading(markdown)


def extract_rtf(data: bytes, markers: Markers) -> list[Piece]:
    """What anydoc would drop is first written into the source as text."""
    import anydoc

    def script(found: re.Match[str]) -> str:
        text = styled(found[3], "raised" if found[1] == "super" else "lowered")
        return found[2] + "{" + _rtf_text(text) + "}"

    def marked(found: re.Match[str]) -> str:
        if found[1] == "nonshppict":  # the same picture again, for old programs
            return found[0]
        digits = _RTF_PICTURE_DATA.search(found.string, found.end())
        image = bytes.fromhex("".join(digits[0].split())) if digits else b""
        return markers.image_file(image) + found[0]

    try:  # no word processor writes bare UTF-8, but programs do
        source = _rtf_text(data.decode())
    except UnicodeError:
        source = data.decode("latin-1")
    source = _RTF_PICTURE.sub(marked, _RTF_SCRIPT.sub(script, source))
    source = _RTF_MARGIN.sub(r"{Page \1: ", source)
    return _by_heading(anydoc.to_markdown_bytes(source.encode("latin-1"), "rtf"))


def _rtf_text(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        units = array("h", found[0].encode("utf-16"))[1:]
        return r"{\uc0" + "".join(rf"\u{unit}" for unit in units) + "}"

    return re.sub(r"[^\0-\x7f]+", escaped, text)


def _by_heading(markdown: str) -> list[Piece]:
    # Escapes would hide `file_name` from a search, and a table's padding costs tokens.
    markdown = re.sub(r"\\([_*\[\]<>`~.!^-])", r"\1", markdown)
    return by_heading(re.sub(r"(?<! ) {2,}\|", " |", markdown))


def extract_epub(
    archive: ZipFile, markers: Markers, report: Callable[[float], None]
) -> list[Piece]:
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
        found = extract_html(html, markers, partial(linked_part, archive, path))
        pieces += [Piece(piece.where or f"chapter {number}", piece.text) for piece in found]
        report(number / len(chapters))
    return pieces


def _xml(archive: ZipFile, name: str) -> BeautifulSoup:
    return BeautifulSoup(archive.read(name), "xml")
