"""Reads the text of many files, except those that have not changed since they were last read."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.passages import Section
from termchat.core.text import valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, OnProgress
from termchat.media.files import read_file
from termchat.media.formats.markers import markers_in
from termchat.media.privacy import KEY, holds_key
from termchat.media.sections import is_scan, sections_from
from termchat.media.signatures import is_image, reader_for
from termchat.system.cache import digest

MAX_TEXT_FILE_BYTES = 10**7
"""A larger file is a log or a data set, which would drown the rest. It can be attached alone."""
SETTLED_AFTER_S = 2
"""Some file systems keep times this coarsely, so a newer file may change again unnoticed."""
_HEAD_BYTES = 2**16
_END_OF_CAUSE = re.compile(r"\.(?: |$)| \(")
_AT_A_TIME = 250


@dataclass(frozen=True)
class FileText:
    """What was read from one file. Its sections have no name, since that depends on who asks."""

    sections: tuple[Section, ...] = ()
    problem: str = ""
    """Why it is left out."""
    code_page: str = ""
    unshown: tuple[str, ...] = ()
    """The labels of its parts that are not text."""


class TextCache:
    """Remembers what was read from files, by their stamps. This one keeps nothing."""

    def texts(self, _stamps: Sequence[str], /) -> dict[str, FileText]:
        return {}

    def keep_texts(self, _texts: Mapping[str, FileText], /) -> None:
        """Remember the texts of some stamps."""


def read_files(
    paths: Mapping[str, str], cache: TextCache, on_progress: OnProgress
) -> Iterator[tuple[str, FileText]]:
    """Yield the name and the text of each file. `paths` are absolute, and go by those names."""
    files = list(paths.items())
    with closing(Extractor()) as extractor:
        for first in range(0, len(files), _AT_A_TIME):
            some = files[first : first + _AT_A_TIME]
            stamps = [_stamp(path) for _, path in some]
            known, new = cache.texts(stamps), dict[str, FileText]()
            for done, ((name, path), stamp) in enumerate(zip(some, stamps, strict=True), first):

                def report(share: float, done: int = done) -> None:
                    on_progress((done + share) / len(files))

                report(0)
                try:
                    if not (text := known.get(stamp)):
                        text = new[stamp] = _read(Path(path), extractor, report)
                except OSError as error:
                    text = FileText(problem=f"cannot be read: {error.strerror}")
                yield name, text
            cache.keep_texts({stamp: text for stamp, text in new.items() if stamp})


def _stamp(path: str) -> str:
    """Make a key that changes whenever a file does. Empty if there can be none yet."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 - a `Path` would double the time
        if abs(time.time() - status.st_mtime) >= SETTLED_AFTER_S:
            return digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return ""


def _read(path: Path, extractor: Extractor, report: OnProgress) -> FileText:
    """Load a file's text, or say why it is left out, which its first bytes usually show."""
    name = valid_unicode(path.name)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_image(head):
        return FileText(problem="an image")
    if holds_key(path):
        return FileText(problem=KEY)
    try:
        if kind := reader_for(head, name):
            result = extractor.extract(kind, read_file(path), name, on_progress=report)
            if is_scan(result):
                return FileText(problem="scanned pictures")
            labels = markers_in(piece.text for piece in result.pieces)
            sections = (each.named("") for each in sections_from(result, name))
            return FileText(tuple(sections), unshown=tuple(labels))
        text, code_page = decode_document(head, name)
        if len(head) == _HEAD_BYTES:
            text, code_page = decode_document(read_file(path, limit=MAX_TEXT_FILE_BYTES), name)
    except TermchatError as error:
        if isinstance(error.__cause__, OSError):  # which may pass, so it is not remembered
            raise error.__cause__ from None
        return FileText(problem=_cause(error, name, path))
    if not text.strip():
        return FileText(problem="empty")
    return FileText((Section("", "", text, 1),), code_page=code_page)


def _cause(error: TermchatError, name: str, path: Path) -> str:
    """Shorten an error to its cause, without the file's name or the advice for a single file."""
    sentence = error.message.removeprefix(f"{path} ").removeprefix(f"{name} ")
    return _END_OF_CAUSE.split(valid_unicode(sentence))[0].removeprefix("is ")
