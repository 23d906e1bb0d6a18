"""Loads what a user names as attachments, deciding by its content what each file is."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath
from typing import TypeVar

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, ImagePart, Range
from termchat.core.passages import Section
from termchat.core.text import counted, valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, OnProgress, extract, ignore_progress
from termchat.media.file_texts import TextCache
from termchat.media.files import check_size, content, is_folder, read_file
from termchat.media.folders import load_folder
from termchat.media.formats.markers import is_picture, markers_in
from termchat.media.formats.result import Extracted
from termchat.media.packs import listing_of
from termchat.media.paths import AS_TEXT, parse_range, split_glob, split_suffix
from termchat.media.sections import is_html, is_scan, sections_from, sections_of
from termchat.media.signatures import IMAGE_NAME, Kind, is_image, reader_for
from termchat.media.walking import walk
from termchat.system.folders import current_folder

MAX_PICTURES = 50
"""The most images that one scan or one glob may give."""
_CHECK_PIXELS = 64 * 64
_File = TypeVar("_File", bound=Attachment)


def load_path(
    named: Path, *, cache: TextCache | None = None, on_progress: OnProgress = ignore_progress
) -> Sequence[Attachment]:
    """Load what a user typed: a file, a range of one, a folder or a glob.

    A path from a model or a client must go to `load_attachment`, which expands nothing.
    """
    if not os.path.lexists(named):
        named = Path(os.path.expanduser(named))  # noqa: PTH111 - this one never raises
    path, suffix = split_suffix(named)
    part = parse_range(suffix, path) if suffix not in ("", AS_TEXT) else None
    if (glob := split_glob(path)) or is_folder(path):
        if part:
            raise _no_range_error(_shown_name(path))
        files = _load_many(*(glob or (path, "")), cache or TextCache(), on_progress)
    else:
        files = load_attachment(path, _shown_name(path), part=part, on_progress=on_progress)
    origin, typed = valid_unicode(origin_of(named)), os.path.abspath(path)  # noqa: PTH100
    link = (
        valid_unicode(typed) if os.path.realpath(typed) == os.path.realpath(path) != typed else ""
    )
    files = [replace(f, origin=origin, link=link) if type(f) is DocumentPart else f for f in files]
    return [as_text(file) for file in files] if suffix == AS_TEXT else files


def origin_of(named: Path) -> str:
    """Return a path that names the same files, glob and range from any current folder."""
    path, suffix = split_suffix(named)
    if suffix in ("", AS_TEXT):
        return os.path.realpath(path)
    part = parse_range(suffix, path)
    return f"{os.path.realpath(path)}:{part.first}-{part.last}"


def is_still_there(document: DocumentPart) -> bool:
    """Tell whether its path leads where it did. A new link there could lead to any file."""
    path, _ = split_suffix(Path(document.origin))
    leads_there = os.path.realpath(document.link or path) == str(path)
    return leads_there and os.path.lexists(_root_and_pattern(document, path)[0])


def load_again(
    document: DocumentPart, cache: TextCache | None, on_progress: OnProgress, prefix: str = ""
) -> DocumentPart:
    """Load what is at a document's origin now, under its name and, by default, its prefix."""
    name, (path, suffix) = document.name, split_suffix(Path(document.origin))
    if document.files:
        place, prefix = _root_and_pattern(document, path), prefix or listing_of(document).prefix
        now: Attachment = load_folder(
            *place, name, prefix, cache or TextCache(), on_progress, document
        )
    elif (data := read_file(path)) == content(document):
        return document
    else:
        part = parse_range(suffix, path) if suffix else None
        now = load_attachment(data, name, part=part, on_progress=on_progress)[0]
    if not isinstance(now, DocumentPart):
        raise TermchatError("attachment", f"{name} is now a picture. Attach it again.")
    if document.readable:
        now = replace(now, readable=True) if now.files else as_text(now)
    kept = ("origin", "link", "seal", "replaces", "read")
    return replace(now, **{field: getattr(document, field) for field in kept})


def _root_and_pattern(document: DocumentPart, path: Path) -> tuple[Path, str]:
    is_glob = document.files and not document.name.endswith("/")
    return (split_glob(path) if is_glob else None) or (path, "")


def _shown_name(path: Path) -> str:
    """Name a file by its relative path if it lies below here or was typed so, else by its name."""
    if path.is_absolute() and not path.is_relative_to(current_folder()):
        return path.name or str(path)
    return Path(os.path.relpath(current_folder() / path, current_folder())).as_posix()


def _load_many(
    root: Path, pattern: str, cache: TextCache, on_progress: OnProgress
) -> Sequence[Attachment]:
    if not is_folder(root):
        raise TermchatError("attachment", f"{root} does not exist. Check the path.")
    prefix = "" if (shown := _shown_name(root)) == "." else shown.removesuffix("/") + "/"
    name = valid_unicode(prefix + pattern or f"{current_folder().name}/")
    if IMAGE_NAME.search(pattern) and (pictures := _matching_pictures(root, pattern, name)):
        return [image for picture in pictures for image in load_attachment(picture)]
    return [load_folder(root, pattern, name, prefix, cache, on_progress)]


def _matching_pictures(root: Path, pattern: str, name: str) -> list[Path]:
    matches = (root / found.path for found in walk(root, pattern) if found.is_usable_file)
    if len(paths := list(islice(matches, MAX_PICTURES + 1))) > MAX_PICTURES:
        problem = f"{name} matches more than the limit of {MAX_PICTURES} images."
        raise TermchatError("attachment", f"{problem} Choose fewer.")
    return paths


def as_text(file: _File, *, insist: bool = False) -> _File | DocumentPart:
    """Have a web page go as its readable text. One with none is refused, or else stays source."""
    if not (isinstance(file, DocumentPart) and is_html(file)):
        return file
    page = replace(file, readable=True)
    if insist and sections_of(page) == sections_of(file):
        problem = f"{file.name} has no readable text: it may be drawn by scripts."
        raise TermchatError("attachment", f"{problem} Save it from a browser as PDF.")
    return page if page.files else _with_counts(page, sections_of(page))


def load_attachment(
    source: Path | bytes,
    name: str = "",
    *,
    part: Range | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Sequence[Attachment]:
    """Load one image, one document, or the pages of a scanned PDF, and refuse anything else."""
    name = valid_unicode(name or (source.name if isinstance(source, Path) else "input"))
    data = read_file(source) if isinstance(source, Path) else source
    check_size(len(data), name)
    if is_image(data):
        from termchat.media.images import load_image

        if part:
            raise _no_range_error(name)
        image = ImagePart(PurePath(name).name, data)
        load_image(image, _CHECK_PIXELS)  # damage shows only in decoding
        return [image]
    if kind := reader_for(data, name):
        return _extracted(kind, data, name, part, on_progress)
    text, code_page = decode_document(data, name)
    if not text.strip():
        raise TermchatError("attachment", f"{name} is empty. Check that it was saved.")
    document = DocumentPart(name, data, encoding=code_page)
    lines = text.count("\n") + (not text.endswith("\n"))
    return [replace(document, range=_clamped_range(part, "line", lines, name))]


def _no_range_error(name: str) -> TermchatError:
    problem = f"{name} has no numbered lines, pages, slides or cells."
    return TermchatError("attachment", f"{problem} Attach it without a range.")


def _extracted(
    kind: Kind, data: bytes, name: str, part: Range | None, on_progress: OnProgress
) -> Sequence[Attachment]:
    result = extract(kind, data, name, part, on_progress)
    part = _clamped_range(part, result.unit, result.total, name)
    if is_scan(result):
        return _scanned_pages(data, name, part, result, on_progress)
    readable = kind != "pdf" or any(piece.answers for piece in result.pieces)
    document = DocumentPart(name, data, range=part, readable=readable)
    return [_with_counts(document, sections_from(result, name))]


def _scanned_pages(
    data: bytes, name: str, part: Range | None, scan: Extracted, on_progress: OnProgress
) -> list[ImagePart]:
    labels = tuple(filter(is_picture, markers_in(piece.text for piece in scan.pieces)))
    if len(labels) > MAX_PICTURES:
        problem = f"{name} is a scan of more than the limit of {MAX_PICTURES} pages."
        advice = "Attach a range of them, by adding :1-20 to its name."
        raise TermchatError("attachment", f"{problem} {advice}")
    with closing(Extractor()) as extractor:
        pages = extractor.extract("pdf", data, name, part, labels, on_progress).pictures
    stem = PurePath(name).stem
    return [ImagePart(f"{stem}-page-{label.split()[-1]}.jpg", pages[label]) for label in labels]


def _with_counts(document: DocumentPart, sections: Sequence[Section]) -> DocumentPart:
    labels = markers_in(section.text for section in sections)
    pictures = sum(map(is_picture, labels))
    return replace(document, pictures=pictures, left_out=len(labels) - pictures)


def _clamped_range(part: Range | None, unit: str, total: int, name: str) -> Range | None:
    """Give a range its unit, and cut it off where the document ends."""
    if part is None:
        return None
    if not unit:
        raise _no_range_error(name)
    if part.first > total:
        problem = f"{name} has {counted(total, unit)}, so it has no {unit} {part.first}."
        raise TermchatError("attachment", f"{problem} Choose a range within 1-{total}.")
    return Range(part.first, min(part.last, total), unit)
