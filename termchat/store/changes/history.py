"""Keeps the records of changes, by working folder and by conversation."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from shutil import rmtree
from zipfile import BadZipFile

import msgspec

from termchat.store.changes.record import ChangeRecord
from termchat.store.changes.removal import UNSAVED
from termchat.system.cache import digest
from termchat.system.files import matching
from termchat.system.folders import Folders

_KEPT_PER_FOLDER = 50
log = logging.getLogger(__name__)


class ChangeHistory:
    """The records of one working folder. Each is named `<time>.<folder>.<conversation>`."""

    def __init__(self, folders: Folders, root: Path, own: Sequence[Path]) -> None:
        self._folder, self._root, self._own = folders.changes, Path(os.path.realpath(root)), own
        self._key = digest(str(self._root))

    def begin(self, owner: str, reply: str) -> ChangeRecord:
        """Start a turn's record, in place of the oldest. An unsaved conversation has no `owner`."""
        for path in self._paths()[_KEPT_PER_FOLDER:]:
            rmtree(path, ignore_errors=True)
        path = self._folder / f"{time.time_ns()}.{self._key}.{owner or UNSAVED}"
        return ChangeRecord(path, self._root, self._own, reply)

    def records(self) -> Iterator[ChangeRecord]:
        """Yield the records that hold a change, the latest first."""
        for path in self._paths():
            record = ChangeRecord(path, self._root, self._own)
            try:
                record.load()
            except (OSError, ValueError, BadZipFile, msgspec.ValidationError) as error:
                log.warning("%s was not read: %r", path, error)
            if record.files:
                yield record

    def forget(self) -> int:
        """Remove all the folder's records, and return how many there were."""
        for path in (paths := self._paths()):
            rmtree(path)
        return len(paths)

    def _paths(self) -> list[Path]:
        return sorted(matching(self._folder, f"*.{self._key}.*"), reverse=True)
