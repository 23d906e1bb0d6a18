"""Tells whether a process is still running, even if its id has been used again."""

import functools
import os


@functools.cache
def process_token() -> str:
    """Return a name for this process that no later one has. Tokens sort by start time."""
    return _token(os.getpid())


def is_running(token: str) -> bool:
    pid = token.rpartition("-")[2]
    return pid.isdecimal() and _token(int(pid)) == token


def _token(pid: int) -> str:
    import psutil

    try:
        process = psutil.Process(pid)
        dead = process.status() == psutil.STATUS_ZOMBIE
        return "" if dead else f"{int(process.create_time())}-{pid}"
    except psutil.Error:
        return ""
