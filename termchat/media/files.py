"""Reads a user's files without blocking or running out of memory."""

import os
import stat
from pathlib import Path
from typing import IO

from termchat.core.errors import ErrorKind, TermchatError
from termchat.core.message import Attachment
from termchat.core.text import byte_size

MAX_ATTACHMENT_BYTES = 100 * 10**6
_CHUNK = 2**20
_NOT_FILES = {
    stat.S_IFDIR: "a folder",
    stat.S_IFIFO: "a pipe",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


def content(file: Attachment) -> bytes:
    return read_file(file.source) if isinstance(file.source, Path) else file.source


def read_file(
    path: Path, kind: ErrorKind = "attachment", limit: int = MAX_ATTACHMENT_BYTES
) -> bytes:
    """Read a regular file of at most `limit` bytes."""
    try:
        # Checked before opening: that alone blocks on a pipe, and has effects on some devices.
        status = path.stat()
        if what := _NOT_FILES.get(stat.S_IFMT(status.st_mode)):
            raise TermchatError(kind, f"{path} is {what}, not a file. Choose a regular file.")
        check_size(status.st_size, str(path), kind, limit)
        with path.open("rb") as file:
            # Files under /proc, and those still being written, hold more than their size says.
            return file.read(status.st_size) + read_stream(file, str(path), kind, limit)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise TermchatError(kind, f"{path} does not exist. Check the path.") from None
    except OSError as error:
        problem = f"Cannot read {path}: {error.strerror or error}."
        raise TermchatError(kind, f"{problem} Check the path and its permissions.") from error


def read_stream(
    stream: IO[bytes], name: str, kind: ErrorKind = "attachment", limit: int = MAX_ATTACHMENT_BYTES
) -> bytes:
    """Read a stream to its end, refusing one that is longer than `limit` or endless."""
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK if size else 2**12):
        size += len(chunk)
        check_size(size, name, kind, limit)
        chunks.append(chunk)
    return b"".join(chunks)


def check_size(
    size: int, name: str, kind: ErrorKind = "attachment", limit: int = MAX_ATTACHMENT_BYTES
) -> None:
    if size > limit:
        problem = f"{name} is larger than the limit of {byte_size(limit)}."
        raise TermchatError(kind, f"{problem} Use a smaller file, or a part of it.")


def is_folder(path: Path) -> bool:
    """Tell whether a path is a folder. Unlike `Path.is_dir`, this never raises."""
    return os.path.isdir(path)  # noqa: PTH112


def is_file(path: Path) -> bool:
    """Tell whether a path is a file. Unlike `Path.is_file`, this never raises."""
    return os.path.isfile(path)  # noqa: PTH113
