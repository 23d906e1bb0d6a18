"""The child process's loop: requests come on stdin, and progress and results go to stdout."""

import codecs
import faulthandler
import io
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from zipfile import ZipFile

import msgspec

from termchat.core.errors import TermchatError
from termchat.media.decoding import decode, decode_text
from termchat.media.formats.markers import Markers
from termchat.media.formats.result import Extracted, Piece, UnreadableError, paragraphs
from termchat.media.signatures import Kind, is_image, reader_for

Response = float | str | Extracted
"""The share that is done, the reason why the file is refused, or the result."""
_REPORT_EVERY_S = 0.1
_DAMAGED = "is damaged or cut short. Download or save it again."
_ENCRYPTED = "is encrypted. Save a copy without the password, and attach that."
_UNKNOWN = (
    "is a binary file (an archive, or a kind of document that is not read). "
    "Unpack it, or export it as PDF or text."
)


@dataclass(frozen=True)
class ExtractRequest:
    """One line of JSON, which `size` bytes of the file follow."""

    kind: Kind
    size: int
    start: int
    stop: int | None
    pictures: tuple[str, ...]
    """The labels of the pictures to load."""
    seconds: float


def serve() -> None:
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # a library may print
    sys.setrecursionlimit(10_000)  # old pages nest deeply, by never closing a tag
    reported = 0.0

    def send(response: Response) -> None:
        output.write(msgspec.json.encode(response) + b"\n")
        output.flush()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_EVERY_S:
            reported = time.monotonic()
            send(share)

    while line := sys.stdin.buffer.readline():
        request = msgspec.json.decode(line, type=ExtractRequest)
        faulthandler.dump_traceback_later(request.seconds + 5, exit=True)  # if the parent is killed
        try:
            data, markers = sys.stdin.buffer.read(request.size), Markers(request.pictures)
            wanted = slice(request.start, request.stop)
            result = _extract(request.kind, data, wanted, markers, report)
            send(replace(result, pictures=markers.loaded))
        except UnreadableError as error:
            send(str(error))
        except ImportError as error:
            send(f"needs {error.name}, which is not installed. Install termchat again.")
        except Exception:  # each library has its own errors for a damaged file
            send(_DAMAGED)
        faulthandler.cancel_dump_traceback_later()


def _extract(
    kind: Kind, data: bytes, wanted: slice, markers: Markers, report: Callable[[float], None]
) -> Extracted:
    if kind == "pdf":
        from termchat.media.formats.pdf import extract_pdf

        return extract_pdf(data, wanted, markers, report)
    if kind == "html":
        from termchat.media.formats.markup import extract_html

        return Extracted(extract_html(data.decode(), markers, page=True))
    if kind == "notebook":
        from termchat.media.formats.notebooks import extract_notebook

        cells = extract_notebook(decode_text(data, ""), markers)
        return Extracted(cells[wanted], "cell", len(cells))
    if kind == "mail":
        from termchat.media.formats.mail import extract_mail

        return Extracted(
            extract_mail(_in_bytes(data), markers, partial(_extract_attached, markers))
        )
    if kind == "rtf":
        from termchat.media.formats.books import extract_rtf

        return Extracted(extract_rtf(_in_bytes(data), markers))
    if not data.startswith(b"PK"):
        return Extracted(_extract_compound_file(data))
    archive = ZipFile(io.BytesIO(data))
    if "ppt/presentation.xml" in archive.namelist():
        from termchat.media.formats.slides import extract_slides

        slides = extract_slides(data, markers)
        return Extracted(slides[wanted], "slide", len(slides))
    return Extracted(_extract_archive(data, archive, markers, report))


def _in_bytes(data: bytes) -> bytes:
    """Undo what an editor does to a format that declares its own encodings."""
    text = decode(data).text.encode() if b"\0" in data[:8] else data
    return text.removeprefix(codecs.BOM_UTF8).lstrip()


def _extract_attached(markers: Markers, data: bytes, name: str) -> list[Piece]:
    """Extract a file that is attached to a mail. One that fails leaves a marker."""
    if is_image(data):
        return [Piece("", markers.image_file(data))]
    try:
        if kind := reader_for(data, name):
            return _extract(kind, data, slice(None), markers, lambda _: None).pieces
        return [Piece("", decode_text(data, "it"))]
    except TermchatError as error:
        reason = error.message
    except Exception as error:
        reason = f"it {error if isinstance(error, UnreadableError) else _DAMAGED}"
    return [Piece("", markers.gap("attached file", reason.partition(". ")[0]))]


def _extract_archive(
    data: bytes, archive: ZipFile, markers: Markers, report: Callable[[float], None]
) -> list[Piece]:
    from termchat.media.formats import books, sheets
    from termchat.media.formats.drawings import sheet_drawings

    names = set(archive.namelist())
    media_type = archive.read("mimetype") if "mimetype" in names else b""
    if b"opendocument" in media_type and b"encryption-data" in archive.read(
        "META-INF/manifest.xml"
    ):
        raise UnreadableError(_ENCRYPTED)
    if "[Content_Types].xml" in names and any(name.startswith("word/document") for name in names):
        from termchat.media.formats.word import extract_word

        return extract_word(archive, markers)
    if "xl/workbook.xml" in names:
        drawings = Piece("drawings", paragraphs(*sheet_drawings(archive, markers)))
        return [*sheets.extract_excel(data, report), drawings]
    if "xl/workbook.bin" in names or b"opendocument.spreadsheet" in media_type:
        drawings = Piece("drawings", paragraphs(*sheets.embedded_objects(archive, markers)))
        return [*sheets.extract_other_workbook(data), drawings]
    if b"opendocument.text" in media_type:
        return books.extract_open_text(data, archive, markers)
    if "META-INF/container.xml" in names:
        return books.extract_epub(archive, markers, report)
    raise UnreadableError(_UNKNOWN)


def _extract_compound_file(data: bytes) -> list[Piece]:
    """Extract from the container of Office before 2007, and of any Office file with a password."""
    from python_calamine import PasswordError

    from termchat.media.formats.sheets import extract_other_workbook

    def has_stream(name: str) -> bool:
        return f"{name}\0".encode("utf-16-le") in data

    if has_stream("EncryptedPackage"):
        raise UnreadableError(_ENCRYPTED)
    for stream, suffix in (("WordDocument", "doc"), ("PowerPoint Document", "ppt")):
        if has_stream(stream):
            raise UnreadableError(f"is in the old .{suffix} format. Save it as .{suffix}x or PDF.")
    if not has_stream("Workbook"):
        raise UnreadableError(_UNKNOWN)
    try:
        return extract_other_workbook(data)
    except PasswordError:
        raise UnreadableError(_ENCRYPTED) from None
