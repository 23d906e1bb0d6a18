"""The copy of a folder: a listing, and packs that each hold the text of a run of its files.

A pack is named by its content, so two versions of a folder share all the packs that did not change.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.files import MAX_ATTACHMENT_BYTES, content, read_file

_FILES_IN_A_PACK = 128
_LARGE_PACK = 2**20
_PACK_NAME = re.compile(r"[0-9a-f]{64}\.pack")


@dataclass(frozen=True)
class FolderListing:
    """What is stored as a folder's source, in JSON."""

    left_out: dict[str, str]
    """The reason for each path. A folder that was left out whole ends in a slash."""
    code_pages: dict[str, str] = field(default_factory=dict)
    """The guess for each file that is not Unicode."""
    packs: tuple[str, ...] = ()
    prefix: str = ""
    """What stands before each file's relative path in its name."""
    sections: tuple[Section, ...] = ()
    """The text itself, in a copy from before there were packs."""


def as_folder(
    name: str, files: Sequence[tuple[Section, ...]], listing: FolderListing | None = None
) -> DocumentPart:
    """Make a document of the sections of some files."""
    packs = dict(_packs(files))
    data = msgspec.json.encode(replace(listing or FolderListing({}), packs=tuple(packs)))
    return DocumentPart(name, data, files=len(files), packs=packs)


def _packs(files: Iterable[tuple[Section, ...]]) -> Iterator[tuple[str, bytes]]:
    """Yield each pack's name and data. Files' names say where it ends, so an edit seldom does."""
    run: list[Section] = []
    size = 0
    for sections in files:
        run += sections
        size += sum(len(section.text) for section in sections)
        if size > _LARGE_PACK or zlib.crc32(run[-1].name.encode()) % _FILES_IN_A_PACK == 0:
            yield _named(msgspec.json.encode(run))
            run, size = [], 0
    if run:
        yield _named(msgspec.json.encode(run))


def listing_of(folder: DocumentPart) -> FolderListing:
    try:
        return msgspec.json.decode(content(folder), type=FolderListing)
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged_error(folder) from None


def packs_of(folder: DocumentPart) -> Iterator[tuple[str, bytes]]:
    return ((name, _pack_data(folder, name)) for name in listing_of(folder).packs)


def folder_sections(folder: DocumentPart) -> tuple[Section, ...]:
    listing = listing_of(folder)
    unpacked = (_unpacked(folder, name) for name in dict.fromkeys(listing.packs))
    return (*listing.sections, *(section for sections in unpacked for section in sections))


def forget_packs() -> None:
    _unpacked.cache_clear()


def _size(sections: tuple[Section, ...]) -> int:
    return sum(len(section.text) for section in sections)


@cached(LRUCache(2 * MAX_ATTACHMENT_BYTES, _size), lambda _, name: name, Lock())
def _unpacked(folder: DocumentPart, name: str) -> tuple[Section, ...]:
    try:
        return msgspec.json.decode(_pack_data(folder, name), type=tuple[Section, ...])
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged_error(folder) from None


def _pack_data(folder: DocumentPart, name: str) -> bytes:
    if name in folder.packs:
        return folder.packs[name]
    if isinstance(folder.source, Path) and _PACK_NAME.fullmatch(name):
        path = folder.source.with_name(name)
        if path.exists() and not path.is_symlink():
            return read_file(path)
    raise _damaged_error(folder)


def _named(data: bytes) -> tuple[str, bytes]:
    return f"{hashlib.sha256(data).hexdigest()}.pack", data


def _damaged_error(folder: DocumentPart) -> TermchatError:
    problem = f"The stored copy of {folder.name} is damaged. Attach the folder again."
    return TermchatError("attachment", problem)
