"""Sends every log record, native ones included, to a file and never to the screen."""

import logging
import os
from contextlib import suppress
from pathlib import Path

_LARGEST = 2 * 2**20


def open_log(folder: Path) -> int:
    """Open a descriptor that appends to the private log file, or else to the null device."""
    path = folder / "termchat.log"
    with suppress(OSError):
        if path.stat().st_size > _LARGEST:
            path.replace(path.with_suffix(".old.log"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    except OSError:
        return os.open(os.devnull, os.O_WRONLY)


def start_logging(folder: Path) -> None:
    logging.raiseExceptions = False  # a full disk must not print over the screen
    logging.basicConfig(
        stream=os.fdopen(open_log(folder), "w", encoding="utf-8", errors="replace"),
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
    )
    logging.captureWarnings(True)
