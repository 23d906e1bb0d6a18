"""Summarises the session files of a folder, newest first, parsing as few as it can."""

import heapq
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import valid_unicode
from termchat.store.library.summary import Summary, modified, summarise
from termchat.store.sessions.file import Signature, read_session_bytes, signature
from termchat.store.sessions.parser import parse_session
from termchat.system.cache import Cache, code_key, digest, owner_of

_CREATED = re.compile(rb"""created["']?[ \t]*=[ \t]*([^\r\n]*)""")
_AS_WRITTEN = re.compile(rb"(?:\d{4}-\d\d-\d\dt\d\d:\d\d:\d\d(?:\.\d{6})?(?:z|\+00:00)\n)+")
_PINNED = re.compile(rb"""pinned["']?[ \t]*=""")
_UNKNOWN = float("inf")
_CODE = code_key(__name__)
_Known = dict[str, tuple[Signature | None, Summary]]
"""The summary of each file by its name, with the signature that the file had then."""


def session_paths(folder: Path) -> list[Path]:
    """List a folder's TOML files, without the hidden ones: editors' locks and backups."""
    names = names_in(folder)
    return [folder / n for n in names if n.lower().endswith(".toml") and not n.startswith(".")]


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        return []
    except OSError as error:
        problem = f"Cannot list {folder}: {error.strerror or error}."
        raise TermchatError("session", f"{problem} Check the path and its permissions.") from error


def load_summary(path: Path) -> Summary:
    when = modified(path)
    try:
        return summarise(path, parse_session(read_session_bytes(path), path), when)
    except TermchatError as error:
        return Summary(path.stem, path, valid_unicode(path.stem), when, problem=error.message)


class Index:
    """Lists the summaries of a folder of sessions, and caches each until its file changes."""

    def __init__(self, folder: Path, cache: Cache) -> None:
        self._folder, self._cache = folder, cache
        self._owner = digest("index", owner_of(folder))
        self._key = digest(self._owner, _CODE)
        self._known: _Known | None = None

    def recent(self, *, pinned_first: bool = False) -> Iterator[Summary]:
        """Yield the summaries, newest first. A file is parsed only when its turn comes."""

        def place(summary: Summary) -> tuple[bool, float, str]:
            unpinned = pinned_first and not summary.pinned
            return unpinned, -summary.updated.timestamp(), summary.path.name

        before = self._loaded()
        known, queue = {}, []
        for path in session_paths(self._folder):
            if (entry := before.get(path.name)) and entry[0] == signature(path):
                known[path.name] = entry
                queue.append(place(entry[1]))
            else:
                latest, maybe_pinned = _upper_bounds(path)
                queue.append((pinned_first and not maybe_pinned, -latest, path.name))
        changed = len(known) < len(before)
        heapq.heapify(queue)
        try:
            while queue:
                *_, name = heapq.heappop(queue)
                if name in known:
                    yield known[name][1]
                else:
                    path, changed = self._folder / name, True
                    known[name] = signature(path), load_summary(path)
                    heapq.heappush(queue, place(known[name][1]))
        finally:
            self._known = known
            if changed:
                self._save(known)

    def recency(self, path: Path) -> float:
        """Tell when a conversation was updated, as far as that can be told without parsing it."""
        if (entry := self._loaded().get(path.name)) and entry[0] == signature(path):
            return entry[1].updated.timestamp()
        return _upper_bounds(path)[0]

    def forget(self) -> None:
        self._known = {}
        self._cache.forget(self._owner)

    def _loaded(self) -> _Known:
        if self._known is None:
            self._known = self._cache.load(self._key, self._parse) or {}
        return self._known

    def _parse(self, data: memoryview) -> _Known:
        known: _Known = {}
        for name, (seen, row) in json.loads(bytes(data)).items():
            row |= {"path": self._folder / name, "updated": datetime.fromisoformat(row["updated"])}
            known[name] = tuple(seen), Summary(**row | {"tags": tuple(row["tags"])})
        return known

    def _save(self, known: _Known) -> None:
        rows = {
            name: (seen, vars(summary) | {"path": None, "updated": summary.updated.isoformat()})
            for name, (seen, summary) in known.items()
            if seen and not summary.problem
        }
        self._cache.write(self._key, self._owner, [json.dumps(rows).encode()])


def _upper_bounds(path: Path) -> tuple[float, bool]:
    """Bound `updated` and `pinned` by a file's text. A look-alike in a message only raises them."""
    with suppress(TermchatError, ValueError):
        raw = read_session_bytes(path).lower()
        dates = [date.replace(b" ", b"t") for date in _CREATED.findall(raw)]
        if _AS_WRITTEN.fullmatch(b"\n".join([*dates, b""])):
            latest = max(datetime.fromisoformat(date.decode().upper()) for date in dates)
            return latest.timestamp(), bool(_PINNED.search(raw))
    return _UNKNOWN, True
