"""Reads and restores single versions of a user's files, links and folders."""

import hashlib
import os
import stat
from pathlib import Path

import msgspec

from termchat.system.files import write_in_place

MAX_COPY_BYTES = 10**7


class Version(msgspec.Struct, frozen=True, array_like=True):
    mode: int
    digest: str
    """The hash of its content, or the size and the time of a file that is too large to read."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def read_version(path: Path) -> tuple[Version | None, bytes | None]:
    """Return what is at a path, if anything, with its content if that can be copied."""
    if Path(os.path.realpath(path.parent)) != path.parent or not os.path.lexists(path):
        return None, None
    status, data = path.lstat(), None
    if stat.S_ISDIR(status.st_mode):
        return Version(stat.S_IFDIR, ""), None
    if stat.S_ISLNK(status.st_mode):
        data = os.fsencode(path.readlink())
    elif path.is_file() and status.st_size <= MAX_COPY_BYTES and os.access(path, os.R_OK):
        data = path.read_bytes()
    if data is None:
        return Version(status.st_mode, f"{status.st_size}-{status.st_mtime_ns}"), None
    return Version(status.st_mode, hashlib.sha256(data).hexdigest()), data


def restore(path: Path, now: Version | None, wanted: Version | None, data: bytes) -> None:
    """Replace the version that is there `now`, or raise `OSError`."""
    if Path(os.path.realpath(path.parent)) != path.parent:
        raise OSError(0, "its folder is now a link")
    if now and not (wanted and stat.S_ISREG(now.mode) and stat.S_ISREG(wanted.mode)):
        path.rmdir() if now.is_folder else path.unlink()
    if wanted is None:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if wanted.is_folder:
        path.mkdir(exist_ok=True)
    elif stat.S_ISLNK(wanted.mode):
        path.symlink_to(os.fsdecode(data))
    else:
        if now and now.mode != wanted.mode and path.exists():
            path.chmod(stat.S_IRUSR | stat.S_IWUSR)
        write_in_place(path, data)
        if not now or now.mode != wanted.mode:
            path.chmod(stat.S_IMODE(wanted.mode))
