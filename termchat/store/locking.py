"""Keeps two termchats from changing the files of one folder at the same moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.system.files import disk_error

LOCK_NAME = ".termchat.lock"
_TIMEOUT_S = ContextVar("timeout", default=10.0)
_SHORT_TIMEOUT_S = 1.0


def shorten_waits() -> None:
    """Have the calling thread give up sooner on a lock that another process holds."""
    _TIMEOUT_S.set(_SHORT_TIMEOUT_S)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock of the folder that `path` is in. An `OSError` becomes one of kind `disk`."""
    from filelock import FileLock, Timeout

    try:
        folder = path.resolve().parent
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / LOCK_NAME, timeout=_TIMEOUT_S.get() if wait else 0):
            yield
    except Timeout:
        problem = f"Cannot write {path}: another termchat is holding its folder."
        raise TermchatError("disk", f"{problem} Resume or close that one.") from None
    except OSError as error:
        raise disk_error(path, error) from error
