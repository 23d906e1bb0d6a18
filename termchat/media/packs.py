"""The copy of a folder: a listing, and packs that each hold the text of a run of its files.

A pack is named by its content, so two versions of a folder share all the packs that did not change.
"""

import hashlib
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from threading import Lock

import msgspec
from cachetools import LRUCache, cached

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.files import MAX_ATTACHMENT_BYTES, content, read_file

_PACK_NAME = re.compile(r"[0-9a-f]{64}\.pack")


@dataclass(frozen=True)
class Pack:
    """The text of a run of files, as JSON in a file of its own."""

    name: str
    files: int
    size: int
    stamp: str = ""
    """Changes whenever one of its files does. Empty where that cannot be told."""
    left_out: dict[str, str] = field(default_factory=dict)
    code_pages: dict[str, str] = field(default_factory=dict)
    """The guess for each file that is not Unicode."""


@dataclass(frozen=True)
class FolderListing:
    """What is stored as a folder's source, in JSON."""

    left_out: dict[str, str]
    """The reason for each path. A folder that was left out whole ends in a slash."""
    packs: tuple[Pack, ...] = ()
    prefix: str = ""
    """What stands before each file's relative path in its name."""
    sections: tuple[Section, ...] = ()
    code_pages: dict[str, str] = field(default_factory=dict)
    """This and `sections` are what a copy from before there were packs has in their place."""

    @property
    def all_left_out(self) -> dict[str, str]:
        unread = (each for pack in self.packs for each in pack.left_out.items())
        return dict(sorted([*self.left_out.items(), *unread]))

    @property
    def all_code_pages(self) -> dict[str, str]:
        return self.code_pages | {k: v for pack in self.packs for k, v in pack.code_pages.items()}


def packed(files: Sequence[Sequence[Section]]) -> tuple[Pack, bytes]:
    data = msgspec.json.encode([section for sections in files for section in sections])
    return Pack(f"{hashlib.sha256(data).hexdigest()}.pack", len(files), len(data)), data


def as_folder(name: str, files: Sequence[Sequence[Section]]) -> DocumentPart:
    """Make a document of the sections of some files."""
    pack, data = packed(files)
    listing = msgspec.json.encode(FolderListing({}, packs=(pack,)))
    return DocumentPart(name, listing, files=len(files), packs={pack.name: data})


def listing_of(folder: DocumentPart) -> FolderListing:
    try:
        return msgspec.json.decode(content(folder), type=FolderListing)
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged_error(folder) from None


def pack_names(folder: DocumentPart) -> list[str]:
    """List its packs. A listing that names anything else, such as a path, counts as damaged."""
    names = list(dict.fromkeys(pack.name for pack in listing_of(folder).packs))
    if not all(map(_PACK_NAME.fullmatch, names)):
        raise _damaged_error(folder)
    return names


def folder_sections(folder: DocumentPart, without: Container[str] = ()) -> tuple[Section, ...]:
    unpacked = (_unpacked(folder, name) for name in pack_names(folder) if name not in without)
    return (*listing_of(folder).sections, *(each for sections in unpacked for each in sections))


def changed_files(before: DocumentPart, now: DocumentPart) -> dict[str, str]:
    """Say of each file that differs between two versions if it is changed, new or deleted."""
    old, new = _files_apart(before, now), _files_apart(now, before)
    return {
        **{name: "changed" for name in new if name in old and new[name] != old[name]},
        **{name: "new" for name in new if name not in old},
        **{name: "deleted" for name in old if name not in new},
    }


def _files_apart(folder: DocumentPart, other: DocumentPart) -> dict[str, list[Section]]:
    sections = folder_sections(folder, without=set(pack_names(other)))
    return {name: list(run) for name, run in groupby(sections, lambda section: section.name)}


def forget_packs() -> None:
    _unpacked.cache_clear()


def _size(sections: tuple[Section, ...]) -> int:
    return sum(len(section.text) for section in sections)


@cached(LRUCache(2 * MAX_ATTACHMENT_BYTES, _size), lambda _, name: name, Lock())
def _unpacked(folder: DocumentPart, name: str) -> tuple[Section, ...]:
    try:
        return msgspec.json.decode(pack_data(folder, name), type=tuple[Section, ...])
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged_error(folder) from None


def pack_data(folder: DocumentPart, name: str) -> bytes:
    if name in folder.packs:
        return folder.packs[name]
    if isinstance(folder.source, Path):
        path = folder.source.with_name(name)
        if path.exists() and not path.is_symlink():
            return read_file(path)
    raise _damaged_error(folder)


def _damaged_error(folder: DocumentPart) -> TermchatError:
    problem = f"The stored copy of {folder.name} is damaged. Attach the folder again."
    return TermchatError("attachment", problem)
