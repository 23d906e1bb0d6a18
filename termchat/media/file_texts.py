"""Reads the text of many files, except those that have not changed since they were last read."""

import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from termchat.core.errors import TermchatError
from termchat.core.passages import Section
from termchat.core.text import valid_unicode
from termchat.media.decoding import decode_document
from termchat.media.extraction import Extractor, OnProgress
from termchat.media.files import read_file
from termchat.media.formats.markers import markers_in
from termchat.media.privacy import KEY, scan_for_key
from termchat.media.sections import is_scan, sections_from
from termchat.media.signatures import is_image, reader_for
from termchat.system.cache import digest

MAX_TEXT_FILE_BYTES = 10**7
"""A larger file is a log or a data set, which would drown the rest. It can be attached alone."""
SETTLED_AFTER_S = 2
"""Some file systems keep times this coarsely, so a newer file may change again unnoticed."""
_HEAD_BYTES = 2**16
_END_OF_CAUSE = re.compile(r"\.(?: |$)| \(")
_FILES_IN_A_RUN, _LARGE_RUN = 128, 2**20


@dataclass(frozen=True)
class FileText:
    """What was read from one file. A cache keeps its sections without their name."""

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


class StampedFile(NamedTuple):
    name: str
    path: str
    """Absolute, and without links in its folders."""
    size: int
    stamp: str
    """A key that changes whenever the file does. Empty if there can be none yet."""

    @classmethod
    def of(cls, name: str, path: str) -> Self:
        try:
            status = os.stat(path)  # noqa: PTH116 - a `Path` would double the time
        except OSError:  # reading it says why
            return cls(name, path, 0, "")
        settled = abs(time.time() - status.st_mtime) >= SETTLED_AFTER_S
        version = (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return cls(name, path, status.st_size, digest(*version) if settled else "")


def in_runs(files: Iterable[StampedFile]) -> Iterator[list[StampedFile]]:
    """Group files that are read and stored together.

    Their names say where a run ends, so an edit or a new file seldom changes another run.
    """
    run, size = [], 0
    for file in files:
        run.append(file)
        size += file.size
        if size > _LARGE_RUN or zlib.crc32(file.name.encode()) % _FILES_IN_A_RUN == 0:
            yield run
            run, size = [], 0
    yield from filter(None, [run])


def read_files(
    files: Sequence[StampedFile], cache: TextCache, extractor: Extractor, on_progress: OnProgress
) -> list[FileText]:
    known, new, texts = cache.texts([file.stamp for file in files]), {}, []
    for done, file in enumerate(files):

        def report(share: float, done: int = done) -> None:
            on_progress((done + share) / len(files))

        report(0)
        try:
            if not (text := known.get(file.stamp)):
                text = new[file.stamp] = _read(Path(file.path), extractor, report)
        except OSError as error:
            text = FileText(problem=f"cannot be read: {error.strerror}")
        texts.append(replace(text, sections=tuple(s.named(file.name) for s in text.sections)))
    cache.keep_texts({stamp: text for stamp, text in new.items() if stamp})
    return texts


def _read(path: Path, extractor: Extractor, report: OnProgress) -> FileText:
    """Load a file's text, or say why it is left out, which its first bytes usually show."""
    name = valid_unicode(path.name)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_image(head):
        return FileText(problem="an image")
    if scan_for_key(path):
        return FileText(problem=KEY)
    try:
        if kind := reader_for(head, name):
            result = extractor.extract(kind, read_file(path), name, on_progress=report)
            if is_scan(result):
                return FileText(problem="scanned pictures")
            labels = markers_in(piece.text for piece in result.pieces)
            return FileText(tuple(sections_from(result, name)), unshown=tuple(labels))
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
