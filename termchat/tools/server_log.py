"""Carries what a server prints on its standard error into termchat's log."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from termchat.core.text import one_line

_LONGEST_LINE = 2000
_MOST_CHARACTERS = 10**6
_LAST_LINES_S = 0.5
log = logging.getLogger("termchat.mcp")
log.setLevel(logging.INFO)  # so it reaches the log file, but not a program's standard error


class ServerLog:
    """Logs each line under the server's name, and keeps the last to explain a failure with."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.last_line = ""

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The file to give the server."""
        reading, writing = os.pipe()
        reader = threading.Thread(target=self._copy, args=(reading,), daemon=True)
        reader.start()
        try:
            with os.fdopen(writing, "w") as file:
                yield file
        finally:
            reader.join(_LAST_LINES_S)

    def _copy(self, descriptor: int) -> None:
        room = _MOST_CHARACTERS
        with os.fdopen(descriptor, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                self.last_line = one_line(line) or self.last_line
                if room > 0:
                    room -= len(line)
                    rest = "" if room > 0 else " (the rest of its output is not logged)"
                    log.info("%s: %s%s", self._name, one_line(line, _LONGEST_LINE), rest)
