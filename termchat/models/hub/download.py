"""Downloads hub files into a folder, continuing from whatever an earlier attempt left there.

huggingface_hub's own download deletes an interrupted file, and checks only the size of a finished
one.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import httpx

from termchat.models.hub.client import Hub, RemoteFile, TransientError
from termchat.models.progress import ProgressReporter

_ATTEMPTS = 8
_CHUNK = 2**22
_CONTENT_RANGE = re.compile(r"bytes ([0-9]{1,18})-[0-9]+/([0-9]{1,18}|\*)")


class MismatchError(Exception):
    """The hub sent a file, named by the argument, that is not the one it listed."""


def missing_bytes(files: Sequence[RemoteFile], folder: Path) -> int:
    return sum(
        max(file.size - _size(folder / file.name) - _size(_partial(file, folder)), 0)
        for file in files
    )


def discard_others(files: Sequence[RemoteFile], folder: Path) -> None:
    """Remove what is left of files that the hub no longer lists in this form."""
    wanted = {folder / file.name for file in files}
    wanted |= {_partial(file, folder) for file in files if file.digest}
    for path in set(folder.iterdir()) - wanted:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def download(
    hub: Hub, files: Sequence[RemoteFile], folder: Path, reporter: ProgressReporter, done: int
) -> None:
    """Download each file. It gets its own name only once it is verified."""
    for file in files:
        _Transfer(hub, file, folder, reporter, done).run()
        done += file.size


def _partial(file: RemoteFile, folder: Path) -> Path:
    # Named by content, so that a file which has changed is never continued.
    return folder / f"{file.name}.{file.digest[:16]}.part"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


class _Transfer:
    """Downloads one file, resuming a partial copy and checking its digest."""

    def __init__(
        self, hub: Hub, file: RemoteFile, folder: Path, reporter: ProgressReporter, before: int
    ) -> None:
        self._hub = hub
        self._file = file
        self._target = folder / file.name
        self._partial = _partial(file, folder)
        self._reporter = reporter
        self._before = before
        self._reset()

    def run(self) -> None:
        if self._target.exists() and self._file.digest:
            self._target.replace(self._partial)
        try:
            with self._partial.open("a+b") as output:
                output.seek(0)
                while chunk := output.read(_CHUNK):
                    self._count("verifying", chunk)
                if self._received < self._file.size:
                    self._hub.retrying(
                        lambda: self._fetch(output), _ATTEMPTS, lambda: self._received
                    )
                digest = self._hash.hexdigest()
                if self._received > self._file.size or self._file.digest not in ("", digest):
                    raise MismatchError(self._file.path)
                os.fsync(output.fileno())
        except MismatchError:
            self._partial.unlink()
            raise
        self._partial.replace(self._target)

    def _reset(self) -> None:
        self._received = 0
        if len(self._file.digest) == 40:
            self._hash = hashlib.sha1(b"blob %d\0" % self._file.size, usedforsecurity=False)
        else:
            self._hash = hashlib.sha256()

    def _fetch(self, output: BinaryIO) -> None:
        with self._hub.open(self._file, self._received) as response:
            start = self._start_of(response)
            if start != self._received:
                output.truncate(0)
                self._reset()
            if start != self._received:
                raise TransientError("the hub sent the wrong part of a file")
            for chunk in response.iter_bytes():
                if self._received + len(chunk) > self._file.size:
                    raise MismatchError(self._file.path)
                output.write(chunk)
                output.flush()  # so that a kill loses none of it
                self._count("downloading", chunk)
        if self._received < self._file.size:
            raise TransientError("the connection dropped")

    def _start_of(self, response: httpx.Response) -> int:
        """Return the offset in the file at which the response begins."""
        if response.status_code == 200:
            encoded = "Content-Encoding" in response.headers
            start, total = 0, "*" if encoded else response.headers.get("Content-Length", "*")
        elif match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
            start, total = int(match[1]), match[2]
        else:
            raise MismatchError(self._file.path)
        if total not in ("*", str(self._file.size)):
            raise MismatchError(self._file.path)
        return start

    def _count(self, stage: str, chunk: bytes) -> None:
        self._hash.update(chunk)
        self._received += len(chunk)
        self._reporter.update(stage, self._before + self._received)
