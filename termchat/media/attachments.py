"""Loads what a user names as attachments, deciding by its content what each file is."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, ImagePart, Range
from termchat.core.text import counted, valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import OnProgress, extract, ignore_progress
from termchat.media.files import check_size, is_folder, read_file
from termchat.media.folders import load_folder
from termchat.media.formats.result import Extracted
from termchat.media.paths import AS_TEXT, parse_range, split_glob, split_suffix
from termchat.media.sections import is_html, sections_from
from termchat.media.signatures import IMAGE_NAME, is_image, is_notebook, packed_kind
from termchat.media.walking import walk

MAX_PICTURES = 50
"""The most images that one scan or one glob may give."""
_CHECK_PIXELS = 64 * 64


def load_path(
    named: Path, *, vision: bool = True, on_progress: OnProgress = ignore_progress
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
        files = _load_many(*(glob or (path, "")), on_progress)
    else:
        files = load_attachment(
            path, _shown_name(path), vision=vision, part=part, on_progress=on_progress
        )
    return [_as_text(file) for file in files] if suffix == AS_TEXT else files


def _shown_name(path: Path) -> str:
    """Name a file by its relative path if it lies below here or was typed so, else by its name."""
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.name or str(path)
    return Path(os.path.relpath(path)).as_posix()


def _load_many(root: Path, pattern: str, on_progress: OnProgress) -> Sequence[Attachment]:
    if not is_folder(root):
        raise TermchatError("attachment", f"{root} does not exist. Check the path.")
    prefix = "" if (shown := _shown_name(root)) == "." else shown.removesuffix("/") + "/"
    name = valid_unicode(prefix + pattern or f"{Path.cwd().name}/")
    if IMAGE_NAME.search(pattern) and (pictures := _matching_pictures(root, pattern, name)):
        return [image for picture in pictures for image in load_attachment(picture)]
    return [load_folder(root, pattern, name, prefix, on_progress)]


def _matching_pictures(root: Path, pattern: str, name: str) -> list[Path]:
    matches = (root / found.path for found in walk(root, pattern) if found.is_usable_file)
    if len(paths := list(islice(matches, MAX_PICTURES + 1))) > MAX_PICTURES:
        problem = f"{name} matches more than the limit of {MAX_PICTURES} images."
        raise TermchatError("attachment", f"{problem} Choose fewer.")
    return paths


def _as_text(file: Attachment) -> Attachment:
    is_page = isinstance(file, DocumentPart) and is_html(file)
    return replace(file, readable=True) if isinstance(file, DocumentPart) and is_page else file


def load_attachment(
    source: Path | bytes,
    name: str = "",
    *,
    vision: bool = True,
    part: Range | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Sequence[Attachment]:
    """Load one image, one document, or the pages of a scanned PDF, and refuse anything else.

    Without `vision`, a scanned PDF is refused with the reason why it has no text.
    """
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
    if kind := packed_kind(data):
        result = extract(kind, data, name, part, MAX_PICTURES * vision, on_progress)
        return _from_extracted(DocumentPart(name, data, readable=kind != "pdf"), result, part)
    text, code_page = decode_document(data, name)
    if not text.strip():
        raise TermchatError("attachment", f"{name} is empty. Check that it was saved.")
    document = DocumentPart(name, data, encoding=code_page)
    if is_notebook(text, name):
        result = extract("notebook", text.encode(), name, part, 0, on_progress)
        return _from_extracted(replace(document, readable=True), result, part)
    lines = text.count("\n") + (not text.endswith("\n"))
    return [replace(document, range=_clamped_range(part, "line", lines, name))]


def _no_range_error(name: str) -> TermchatError:
    problem = f"{name} has no numbered lines, pages, slides or cells."
    return TermchatError("attachment", f"{problem} Attach it without a range.")


def _from_extracted(
    document: DocumentPart, result: Extracted, part: Range | None
) -> Sequence[Attachment]:
    part = _clamped_range(part, result.unit, result.total, document.name)
    if result.pictures:
        stem = PurePath(document.name).stem
        pages = enumerate(result.pictures, part.first if part else 1)
        return [ImagePart(f"{stem}-page-{number}.jpg", page) for number, page in pages]
    sections_from(result, document.name)  # which refuses one that has no text
    filled = any(piece.answers for piece in result.pieces)
    return [replace(document, range=part, readable=document.readable or filled)]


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
