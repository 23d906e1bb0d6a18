"""The files of a data export, in its zip or in the folder that it was unpacked to."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size, one_line
from termchat.media.files import MAX_ATTACHMENT_BYTES, check_size, is_file, read_file
from termchat.store.importing.foreign import ForeignFile

MAX_JSON_BYTES = 10**9
_MAX_RATIO, _SPARE_BYTES = 100, 20 * 10**6
_CONVERSATIONS = re.compile(r"(?i)conversations(-\d+)?\.json")
_ASSET = re.compile(r"(file[-_][A-Za-z0-9]+)-?(.*)")
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError)
_Reader = Callable[[int], bytes]


class Archive:
    """Lists files by name, each with a function that reads it up to a limit. None is unpacked."""

    def __init__(self, files: Callable[[], dict[str, _Reader]], only: Path | None = None) -> None:
        """`only` is the one JSON file that the user named, if any."""
        self._list, self._only = files, only

    @classmethod
    def of_folder(cls, folder: Path, only: Path | None = None) -> "Archive":
        return cls(partial(_folder_files, folder), only)

    def histories(self) -> list[tuple[str, Callable[[], bytes]]]:
        """List `conversations.json`, or the numbered files that a large export has instead."""
        if self._only:
            return [(str(self._only), partial(read_file, self._only, "session", MAX_JSON_BYTES))]
        names = sorted(n for n in self._files if _CONVERSATIONS.fullmatch(PurePosixPath(n).name))
        return [(name, partial(self._files[name], MAX_JSON_BYTES)) for name in names]

    def find_file(self, key: str, name: str) -> ForeignFile:
        """Find a file by its id. ChatGPT names it by that, and perhaps by its own name after."""
        if key not in self._assets:
            return ForeignFile(name or key or "a file", None)
        member, rest = self._assets[key]
        name = name or ("image" if rest.startswith(".") or not rest else rest)
        return ForeignFile(name, partial(self._files[member], MAX_ATTACHMENT_BYTES))

    @cached_property
    def _files(self) -> dict[str, _Reader]:
        return self._list()

    @cached_property
    def _assets(self) -> dict[str, tuple[str, str]]:
        found = ((name, _ASSET.fullmatch(PurePosixPath(name).name)) for name in self._files)
        return {match[1]: (name, match[2]) for name, match in found if match}


@contextmanager
def open_zip(path: Path) -> Iterator[Archive]:
    try:
        file = zipfile.ZipFile(path)
    except _ZIP_DAMAGE:
        raise _damaged(path) from None
    with file:
        members = [member for member in file.infolist() if not member.filename.endswith("/")]
        _check_members(path, members)
        yield Archive(lambda: {m.filename: partial(_unzipped, path, file, m) for m in members})


def _check_members(path: Path, members: list[zipfile.ZipInfo]) -> None:
    def refuse(problem: str, advice: str = "Export your data again.") -> TermchatError:
        return TermchatError("session", f"{path} {problem} {advice}")

    for member in members:
        name = PureWindowsPath(member.filename)  # which knows both kinds of slash
        if name.anchor or ".." in name.parts:
            shown = one_line(member.filename, 60)
            raise refuse(f"holds {shown}, a path that leads out of it, as no real export does.")
        # Python puts no bound on what the other methods unpack at once.
        usual = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & 1 or not usual:
            raise refuse(
                "has a password or an unusual compression.", "Unpack it and name the folder."
            )
    size = sum(member.file_size for member in members)
    if size > _SPARE_BYTES + _MAX_RATIO * path.stat().st_size:
        raise refuse(f"would unpack to {byte_size(size)}, over {_MAX_RATIO} times its own size.")


def _unzipped(path: Path, file: zipfile.ZipFile, member: zipfile.ZipInfo, limit: int) -> bytes:
    check_size(member.file_size, one_line(member.filename), "session", limit)
    try:
        with file.open(member) as stream:
            # With no size given, it may unpack more than the zip says.
            return stream.read(member.file_size + 1)
    except _ZIP_DAMAGE:
        raise _damaged(path) from None


def _damaged(path: Path) -> TermchatError:
    return TermchatError("session", f"{path} is damaged or cut short. Download it again.")


def _folder_files(folder: Path) -> dict[str, _Reader]:
    """Look only where an export keeps its files, since the folder may be all of Downloads."""
    patterns = ("[cC]onversations*.json", "file[-_]*", "*/file[-_]*", "*/*/file[-_]*")
    root = folder.resolve()
    paths = (path for pattern in patterns for path in root.glob(pattern) if is_file(path))
    inside = (path for path in paths if path.resolve().is_relative_to(root))
    return {path.as_posix(): partial(read_file, path, "session") for path in inside}
