"""Writes files so as to leave either the old one or the new one, never a mixture."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from termchat.core.errors import TermchatError

TEMPORARY_SUFFIX = ".tmp"


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a private (0600) file that replaces `path` once the block ends without error."""
    path = Path(os.path.realpath(path))  # through a link, rather than over it
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(TEMPORARY_SUFFIX, ".", path.parent)
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    if sync:
        _sync_folder(path.parent)


def write_atomically(path: Path, data: bytes) -> None:
    """Write and sync a file, or raise an error of kind `disk`."""
    try:
        with replacing(path) as file:
            file.write(data)
    except OSError as error:
        raise disk_error(path, error) from error


def write_in_place(path: Path, data: bytes) -> None:
    """Write a user's file, keeping its owner, attributes and hard links, or raise `OSError`.

    The file grows before any of it is overwritten, so a full disk leaves it as it was.
    """
    existed = path.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if existed else 0
    file = path.open("r+b" if existed else "xb")  # if this fails, there is nothing to undo
    try:
        with file:
            for start, end in (size, len(data)), (0, size):
                file.seek(start)
                file.write(data[start:end])
                file.flush()
                os.fsync(file.fileno())
            file.truncate(len(data))
    except OSError:
        with suppress(OSError):
            os.truncate(path, size) if existed else path.unlink()
        raise


def remove(path: Path) -> None:
    """Remove a file if it is there, or raise an error of kind `disk`."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise disk_error(path, error) from error


def matching(folder: Path, pattern: str) -> list[Path]:
    """List the paths that match a glob, or none if the folder cannot be listed."""
    try:
        return list(folder.glob(pattern))
    except OSError:
        return []


def disk_error(path: Path, error: OSError) -> TermchatError:
    return TermchatError(
        "disk",
        f"Cannot write {path}: {error.strerror or error}. "
        "Free some space, or check the folder's permissions.",
    )


def _sync_folder(folder: Path) -> None:
    # Makes the rename durable. Windows and some file systems cannot open or sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
