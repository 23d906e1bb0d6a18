"""Remembers headers between runs, for as long as their files stay the same."""

import json
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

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
        self._stored: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        self._headers: dict[Path, Header] = {}
        with suppress(ValueError):
            self._stored = json.loads(bytes(cache.read(_KEY) or b""))

    def read(self, path: Path) -> Header:
        if path not in self._headers:
            self._headers[path] = self._recall(path)
        return self._headers[path]

    def _recall(self, path: Path) -> Header:
        try:
            stats = [shard.stat() for shard in filenames.shards(path)]
        except (OSError, ValueError):
            return read_header(path)  # raises the error that explains it
        key = digest(str(path), [(s.st_size, s.st_mtime_ns, s.st_ino) for s in stats])
        values = self._stored.get(key) or vars(read_header(path))
        self._used[key] = values
        return Header(**_with_tuples(values | {"metadata": _with_tuples(values["metadata"])}))

    def save(self, *, complete: bool) -> None:
        """After a complete scan, headers that it did not ask for are dropped."""
        headers = self._used if complete else self._stored | self._used
        if headers.keys() != self._stored.keys():
            self._cache.write(_KEY, "", [json.dumps(headers).encode()])


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
