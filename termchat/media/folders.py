"""Loads a folder, or the files that a glob matches, as one document."""

import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import byte_size, one_line, valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, OnProgress
from termchat.media.files import MAX_ATTACHMENT_BYTES, read_file
from termchat.media.formats.markers import markers_in
from termchat.media.privacy import KEY, holds_key
from termchat.media.sections import FolderCopy, Section, is_scan, sections_from
from termchat.media.signatures import is_image, reader_for
from termchat.media.walking import walk

MAX_FILES = 50_000
MAX_TEXT_FILE_BYTES = 10**7
"""A larger file is a log or a data set, which would drown the rest. It can be attached alone."""
_HEAD_BYTES = 2**16
_END_OF_CAUSE = re.compile(r"\.(?: |$)| \(")
_NARROW = "Attach a subfolder, or a glob such as 'src/**/*.py'."
_EXAMPLES = 3


def load_folder(
    root: Path, pattern: str, name: str, prefix: str, on_progress: OnProgress
) -> DocumentPart:
    """Load the text of the files as one document, leaving out any that fail.

    `prefix` goes before the path of each file.
    """
    files, left_out = {}, {}
    for count, found in enumerate(walk(root, pattern)):
        on_progress(0)
        if count >= MAX_FILES:
            problem = f"{name} has more than the limit of {MAX_FILES:,} files."
            raise TermchatError("attachment", f"{problem} {_NARROW}")
        if found.left_out:
            left_out[valid_unicode(prefix + found.path)] = found.left_out
        elif found.is_usable_file:
            files[valid_unicode(prefix + found.path)] = root / found.path
    loaded = _load_files(files, name, on_progress)
    sections, left_out = loaded.sections, dict(sorted((left_out | loaded.left_out).items()))
    if not sections:
        nothing = "matches no file" if pattern else "is an empty folder"
        cause = (
            f"has no text to read. Left out: {describe_paths(left_out)}" if left_out else nothing
        )
        raise TermchatError("attachment", f"{name} {cause}. Check the path, or name the files.")
    data = msgspec.json.encode(replace(loaded, left_out=left_out))
    _check_size(len(data), name)
    guesses = ", ".join(sorted(set(loaded.code_pages.values())))
    count = len({section.name for section in sections})
    return DocumentPart(name, data, encoding=guesses, files=count, left_out=len(left_out))


def describe_paths(reasons: Mapping[str, str]) -> str:
    """List each reason after the first few of its paths."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in reasons.items():
        by_reason.setdefault(reason, []).append(path)
    groups = []
    for reason, paths in by_reason.items():
        more = f" and {len(paths) - _EXAMPLES:,} more" if len(paths) > _EXAMPLES else ""
        groups.append(f"{', '.join(map(one_line, paths[:_EXAMPLES]))}{more} ({reason})")
    return "; ".join(groups)


def _load_files(files: Mapping[str, Path], folder: str, on_progress: OnProgress) -> FolderCopy:
    """Load the text of the files that have some, and say why each of the others is left out."""
    sections: list[Section] = []
    unread, code_pages, size = {}, dict[str, str](), 0
    with closing(Extractor()) as extractor:
        for done, (name, path) in enumerate(sorted(files.items())):

            def report(share: float, done: int = done) -> None:
                on_progress((done + share) / len(files))

            report(0)
            try:
                found = _load_file(path, name, extractor, report)
            except OSError as error:
                unread[name] = f"cannot be read: {error.strerror}"
            except TermchatError as error:
                unread[name] = _cause(error, name, path)
            else:
                sections += found.sections
                unread |= found.left_out
                code_pages |= found.code_pages
                _check_size(size := size + sum(len(each.text) for each in found.sections), folder)
    return FolderCopy(tuple(sections), unread, code_pages)


def _load_file(path: Path, name: str, extractor: Extractor, report: OnProgress) -> FolderCopy:
    """Load a file's text, or say why it is left out, which its first bytes usually show."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_image(head):
        return FolderCopy((), {name: "an image"})
    if holds_key(path):
        return FolderCopy((), {name: KEY})
    if kind := reader_for(head, name):
        result = extractor.extract(kind, read_file(path), name, on_progress=report)
        if is_scan(result):
            return FolderCopy((), {name: "scanned pictures"})
        labels = markers_in(piece.text for piece in result.pieces)
        parts = {f"{name}: {label}": "not text" for label in labels}
        return FolderCopy(tuple(sections_from(result, name)), parts)
    text, code_page = decode_document(head, name)
    if len(head) == _HEAD_BYTES:
        text, code_page = decode_document(read_file(path, limit=MAX_TEXT_FILE_BYTES), name)
    if not text.strip():
        return FolderCopy((), {name: "empty"})
    return FolderCopy((Section(name, "", text, 1),), {}, {name: code_page} if code_page else {})


def _cause(error: TermchatError, name: str, path: Path) -> str:
    """Shorten an error to its cause, without the file's name or the advice for a single file."""
    sentence = error.message.removeprefix(f"{path} ").removeprefix(f"{name} ")
    return _END_OF_CAUSE.split(valid_unicode(sentence))[0].removeprefix("is ")


def _check_size(size: int, name: str) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        problem = f"{name} holds more than the limit of {byte_size(MAX_ATTACHMENT_BYTES)} of text."
        raise TermchatError("attachment", f"{problem} {_NARROW}")
