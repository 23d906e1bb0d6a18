"""Keeps two termchats from changing the files of one folder at the same moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.system.files import disk_error

LOCK_NAME = ".termchat.lock"
TIMEOUT_S = 10.0


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of the folder that `path` is in. An `OSError` becomes one of kind `disk`."""
    from filelock import FileLock, Timeout

    try:
        folder = path.resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK_NAME, timeout=TIMEOUT_S):
            yield
    except Timeout:
        problem = f"Cannot write {path}: another termchat is holding its folder."
        raise TermchatError("disk", f"{problem} Resume or close that one.") from None
    except OSError as error:
        raise disk_error(path, error) from error
