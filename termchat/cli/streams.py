"""Makes a failed write to stdout an ordinary error, whichever command was writing."""

import io
import os
import sys
from typing import Any, TextIO

from termchat.core.errors import TermchatError


class _Redirected(io.FileIO):
    """Stdout or stderr, where it is a file or a pipe. After a failure, it discards the rest."""

    def __init__(self, descriptor: int, *, essential: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._essential, self._failed = essential, False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self._failed else super().write(data)
        except OSError as error:
            self._failed = True
            if not self._essential:
                return len(data)
            if isinstance(error, BrokenPipeError):  # the reader has had enough: Click ends quietly
                raise
            problem = f"Cannot write the output: {error.strerror}."
            raise TermchatError(
                "disk", f"{problem} Free some space, or send it elsewhere."
            ) from error


def guard_streams() -> None:
    """A notice that stderr has no room for is no reason to stop."""
    sys.stdout = _guarded(sys.stdout, essential=True)
    sys.stderr = _guarded(sys.stderr, essential=False)


def _guarded(stream: TextIO | None, *, essential: bool) -> TextIO:
    if stream and stream.isatty():
        return stream
    # A stream that the shell has closed gets a descriptor on which every write fails.
    descriptor = stream.fileno() if stream else os.open(os.devnull, os.O_RDONLY)
    buffer = io.BufferedWriter(_Redirected(descriptor, essential=essential))
    encoding, errors = (stream.encoding, stream.errors) if stream else (None, None)
    return io.TextIOWrapper(buffer, encoding, errors, line_buffering=True)
