"""A size-capped folder of checksummed entries, any of which may vanish at any time."""

import functools
import hashlib
import importlib.util
import logging
import os
import re
import shutil
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache

from termchat.core.errors import StoppedError
from termchat.system.files import TEMPORARY_SUFFIX, matching, replacing

DEFAULT_LIMIT = 4 * 10**9
UNSAVED = "shared"
"""The owner of what is on disk for conversations that were not saved."""
_UNSAVED_IN_MEMORY = 64 * 2**20
_CHECKSUM_BYTES = 4
_CHUNK = 8 * 2**20
_ABANDONED_AFTER_S = 600
_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"\n *(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))")
_T = TypeVar("_T")
log = logging.getLogger(__name__)


def digest(*parts: object) -> str:
    """Make a key from values whose `repr` is stable."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_key(path: Path) -> str:
    """Make a key that changes when a file does, without reading it."""
    with suppress(OSError):  # a model may be deleted while it is loaded
        stat = path.stat()
        return digest(os.path.realpath(path), stat.st_size, stat.st_mtime_ns)
    return digest(str(path))


def code_key(module: str) -> str:
    """Make a key that changes with a module's code, or with anything that it imports at any depth.

    An entry under this key is never used by other code than wrote it, and there is no number to
    raise. Call it while the module is being imported: the files may be upgraded later.
    """
    keys, pending = {"python": digest(sys.version_info[:2])}, [module]
    while pending:
        if (name := pending.pop()) not in keys:
            keys[name], imports = _scan_module(name)
            pending += imports
    return digest(sorted(keys.items()))


def owner_of(session: Path) -> str:
    """Return the tag on all that is cached for one conversation."""
    return digest(os.path.realpath(session))


class Cache:
    """A disk cache of files named `<key>.<owner>`. Without a folder, it keeps nothing.

    An entry without an owner is of an unsaved conversation, which must leave no trace. It stays in
    memory, unless the user has asked to `keep_unsaved`.
    """

    def __init__(
        self, folder: Path | None, limit: int = DEFAULT_LIMIT, *, keep_unsaved: bool = False
    ) -> None:
        self._folder = folder / "entries" if folder else None
        self.index_file = folder / "index.sqlite" if folder and limit else None
        """Where the index of documents goes. It counts towards the limit."""
        self.limit, self.keep_unsaved = limit if folder else 0, keep_unsaved
        self._unsaved = LRUCache[str, bytes](_UNSAVED_IN_MEMORY, len)
        self._lock = threading.Lock()

    def read(self, key: str) -> memoryview | None:
        """Return an entry's content, or None. A damaged entry is dropped."""
        with self._lock:
            if key in self._unsaved:
                return memoryview(self._unsaved[key])
        for path in self._matching(f"{key}.*"):
            if (content := self._checked(path, key)) is not None:
                with suppress(OSError):
                    os.utime(path)
                return content
            _remove(path)
        return None

    def load(self, key: str, parse: Callable[[memoryview], _T]) -> _T | None:
        """Return what `parse` makes of an entry. One that it fails on in any way is dropped."""
        content = self.read(key)
        try:
            return None if content is None else parse(content)
        except Exception as error:
            log.warning("Cache entry %s was dropped: %r", key, error)
            self.drop(key)
            return None

    def write(
        self,
        key: str,
        owner: str,
        parts: Iterable[bytes | memoryview],
        stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        """Store an entry if the disk allows, then evict the least recently used."""
        views = [memoryview(part).cast("B") for part in parts]
        size = sum(map(len, views)) + _CHECKSUM_BYTES
        if self._folder is None or size > self.limit:
            return
        if not (owner or self.keep_unsaved):
            if size <= _UNSAVED_IN_MEMORY:
                with self._lock:
                    self._unsaved[key] = b"".join(views)
            return
        try:
            with replacing(self._folder / f"{key}.{owner or UNSAVED}", sync=False) as file:
                checksum = _first_checksum(key)
                for chunk in (v[i : i + _CHUNK] for v in views for i in range(0, len(v), _CHUNK)):
                    if stopped():
                        raise StoppedError
                    checksum = zlib.crc32(chunk, checksum)
                    file.write(chunk)
                file.write(checksum.to_bytes(_CHECKSUM_BYTES))
        except (OSError, StoppedError) as error:
            log.info("Cache entry %s was not written: %r", key, error)
        self._trim()

    def drop(self, key: str) -> None:
        with self._lock:
            self._unsaved.pop(key, None)
        for path in self._matching(f"{key}.*"):
            _remove(path)

    def forget(self, owner: str) -> None:
        """Remove all that was cached for a conversation."""
        for path in self._matching(f"*.{owner}"):
            _remove(path)

    def _checked(self, path: Path, key: str) -> memoryview | None:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= self.limit:
                # Copied, since a mapped file that is cut short ends the process.
                data = memoryview(path.read_bytes())
                content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
                if zlib.crc32(content, _first_checksum(key)).to_bytes(_CHECKSUM_BYTES) == checksum:
                    return content
        return None

    def _matching(self, pattern: str) -> list[Path]:
        return matching(self._folder, pattern) if self._folder else []

    def _trim(self) -> None:
        entries = []
        for path in self._matching("*"):
            with suppress(OSError):
                stat = path.stat()
                if path.suffix != TEMPORARY_SUFFIX:
                    entries.append((stat.st_mtime_ns, stat.st_size, path))
                elif time.time() - stat.st_mtime > _ABANDONED_AFTER_S:
                    _remove(path)
        total = 0
        with suppress(OSError):
            total = min(self.index_file.stat().st_size, self.limit // 2) if self.index_file else 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self.limit:
                _remove(path)


@functools.cache
def _scan_module(name: str) -> tuple[str, list[str]]:
    """Return a module's own key, and what it imports if it is one of termchat's.

    A library counts as changed when it is installed again, which covers a new build of llama.cpp.
    Imports are found by a pattern, since parsing the source would slow the launch.
    """
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        return "", []
    if package != "termchat":
        spec = importlib.util.find_spec(package)
        return file_key(Path(spec.origin)) if spec and spec.origin else "", []
    if not (path := _source_file(name)):  # a name in a package, and no module
        return "", []
    source = path.read_bytes()
    imports: list[str] = []
    for plain, parent, members in _IMPORT.findall(source.decode()):
        imports.append(plain or parent)
        if (file := _source_file(parent)) and file.name == "__init__.py":
            imports += (f"{parent}.{each}" for each in re.findall(r"\w+", members))
    return hashlib.sha256(source).hexdigest(), imports


@functools.cache
def _source_file(module: str) -> Path | None:
    if module.partition(".")[0] != "termchat":
        return None
    stem = module.replace(".", "/")
    files = (_SOURCE_ROOT / name for name in (f"{stem}.py", f"{stem}/__init__.py"))
    return next(filter(Path.is_file, files), None)


def _first_checksum(key: str) -> int:
    """Seed a checksum with the key, so that neither an empty entry nor another key's passes."""
    return zlib.crc32(key.encode())


def _remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
