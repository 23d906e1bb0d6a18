"""Remembers headers between runs, for as long as their files stay the same."""

import functools
from dataclasses import fields
from pathlib import Path

import msgspec

from termchat.core.version import VERSION
from termchat.models import filenames
from termchat.models.header import Header, read_header
from termchat.system.cache import Cache, digest

# All headers share one entry: reading 200 small ones would cost more than it saves.
_KEY = digest("headers", VERSION, [field.name for field in fields(Header)])


class HeaderCache:
    """Reads headers through the disk cache. Each scan has its own, so threads share nothing."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stored = cache.load(_KEY, msgspec.msgpack.Decoder(dict[str, Header]).decode) or {}
        self._used: dict[str, Header] = {}
        self.read = functools.cache(self._recall)

    def _recall(self, path: Path) -> Header:
        try:
            stats = [shard.stat() for shard in filenames.shards(path)]
        except (OSError, ValueError):
            return read_header(path)  # raises the error that explains it
        key = digest(str(path), [(s.st_size, s.st_mtime_ns, s.st_ino) for s in stats])
        self._used[key] = self._stored.get(key) or read_header(path)
        return self._used[key]

    def save(self, *, complete: bool) -> None:
        """After a complete scan, headers that it did not ask for are dropped."""
        headers = self._used if complete else self._stored | self._used
        if headers.keys() != self._stored.keys():
            self._cache.write(_KEY, "", [msgspec.msgpack.encode(headers)])
