"""Removes the records of changes that no conversation needs any more."""

import time
from contextlib import suppress
from shutil import rmtree

from termchat.system.files import matching
from termchat.system.folders import Folders

UNSAVED = "unsaved"
_UNSAVED_KEPT_S = 24 * 3600


def forget_changes(folders: Folders, owner: str) -> None:
    for path in matching(folders.changes, f"*.{owner}"):
        rmtree(path)


def expire_changes(folders: Folders) -> None:
    """Remove the day-old records of unsaved conversations, which cannot be deleted with one."""
    for path in matching(folders.changes, f"*.{UNSAVED}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNSAVED_KEPT_S:
                rmtree(path)
