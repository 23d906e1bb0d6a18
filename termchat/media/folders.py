"""Loads a folder, or the files that a glob matches, as one document."""

import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import byte_size, one_line, valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, OnProgress
from termchat.media.files import MAX_ATTACHMENT_BYTES, read_file
from termchat.media.privacy import KEY, holds_key
from termchat.media.sections import FolderCopy, Section, sections_from
from termchat.media.signatures import is_image, is_notebook, packed_kind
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
    sections, unread = _load_files(files, name, on_progress)
    left_out = dict(sorted((left_out | unread).items()))
    if not sections:
        nothing = "matches no file" if pattern else "is an empty folder"
        cause = (
            f"has no text to read. Left out: {describe_left_out(left_out)}" if left_out else nothing
        )
        raise TermchatError("attachment", f"{name} {cause}. Check the path, or name the files.")
    data = msgspec.json.encode(FolderCopy(tuple(sections), left_out))
    _check_size(len(data), name)
    return DocumentPart(name, data, files=len(files) - len(unread), left_out=len(left_out))


def describe_left_out(left_out: Mapping[str, str]) -> str:
    """List each reason for leaving files out, after the first few of its paths."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in left_out.items():
        by_reason.setdefault(reason, []).append(path)
    groups = []
    for reason, paths in by_reason.items():
        more = f" and {len(paths) - _EXAMPLES:,} more" if len(paths) > _EXAMPLES else ""
        groups.append(f"{', '.join(map(one_line, paths[:_EXAMPLES]))}{more} ({reason})")
    return "; ".join(groups)


def _load_files(
    files: Mapping[str, Path], folder: str, on_progress: OnProgress
) -> tuple[list[Section], dict[str, str]]:
    """Return the text of the files that have some, and why each of the others is left out."""
    sections: list[Section] = []
    unread, size = {}, 0
    with closing(Extractor()) as extractor:
        for done, (name, path) in enumerate(sorted(files.items())):

            def report(share: float, done: int = done) -> None:
                on_progress((done + share) / len(files))

            report(0)
            try:
                found = _load_file(path, name, extractor, report)
            except OSError as error:
                found = f"cannot be read: {error.strerror}"
            except TermchatError as error:
                found = _cause(error, name, path)
            if isinstance(found, str):
                unread[name] = found
            else:
                sections += found
                _check_size(size := size + sum(len(section.text) for section in found), folder)
    return sections, unread


def _load_file(
    path: Path, name: str, extractor: Extractor, report: OnProgress
) -> list[Section] | str:
    """Return a file's text, or why it is left out, which its first bytes usually show."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_image(head):
        return "an image"
    if holds_key(path):
        return KEY
    if kind := packed_kind(head):
        return sections_from(
            extractor.extract(kind, read_file(path), name, on_progress=report), name
        )
    text = decode_document(head, name).text
    if len(head) == _HEAD_BYTES:  # the pictures in a notebook make it large, but not its text
        limit = MAX_ATTACHMENT_BYTES if name.lower().endswith(".ipynb") else MAX_TEXT_FILE_BYTES
        text = decode_document(read_file(path, limit=limit), name).text
    if is_notebook(text, name):
        cells = extractor.extract("notebook", text.encode(), name, on_progress=report)
        return sections_from(cells, name)
    return [Section(name, "", text, 1)] if text.strip() else "empty"


def _cause(error: TermchatError, name: str, path: Path) -> str:
    """Shorten an error to its cause, without the file's name or the advice for a single file."""
    sentence = error.message.removeprefix(f"{path} ").removeprefix(f"{name} ")
    return _END_OF_CAUSE.split(valid_unicode(sentence))[0].removeprefix("is ")


def _check_size(size: int, name: str) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        problem = f"{name} holds more than the limit of {byte_size(MAX_ATTACHMENT_BYTES)} of text."
        raise TermchatError("attachment", f"{problem} {_NARROW}")
