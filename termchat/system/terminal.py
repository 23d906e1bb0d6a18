"""Protects the terminal from native code, which may print over the screen or crash behind it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from termchat.system.crashes import explained_crashes
from termchat.system.logs import open_log

_STDERR = 2
# Leaves the alternate screen, shows the cursor, and turns off mouse, focus, paste and kitty keys.
_RESET = b"\x1b[<u\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?1015l\x1b[?1004l\x1b[?2004l\x1b[?2048l"
_RESET += b"\x1b[?7h\x1b[0m\x1b[?1049l\x1b[?25h"
_SAVE_TITLE = b"\x1b[22;0t"
# A terminal that cannot save its title is left with an empty one, and so shows its default.
_RESTORE_TITLE = b"\x1b]2;\x07\x1b[23;0t"


@contextmanager
def protected_terminal(logs: Path) -> Iterator[None]:
    """Point descriptor 2 at the log. Textual draws on `sys.__stderr__`, so that gets a copy."""
    streams = sys.__stderr__, sys.stderr
    screen, log = os.dup(_STDERR), open_log(logs)
    copy = os.fdopen(screen, "w", encoding="utf-8", errors="replace", closefd=False)
    sys.__stderr__ = sys.stderr = copy  # type: ignore[misc]
    os.dup2(log, _STDERR)
    os.close(log)
    try:
        with _title_restored(screen), _restored_on_crash(screen, logs):
            yield
    finally:
        os.dup2(screen, _STDERR)
        sys.__stderr__, sys.stderr = streams  # type: ignore[misc]


@contextmanager
def stderr_on_screen() -> Iterator[None]:
    """Point descriptor 2 back at the terminal, for a child process to inherit."""
    log = os.dup(_STDERR)
    os.dup2(sys.__stderr__.fileno() if sys.__stderr__ else log, _STDERR)
    try:
        yield
    finally:
        os.dup2(log, _STDERR)
        os.close(log)


@contextmanager
def _title_restored(screen: int) -> Iterator[None]:
    os.write(screen, _SAVE_TITLE)
    try:
        yield
    finally:
        with suppress(OSError):  # the window may have been closed
            os.write(screen, _RESTORE_TITLE)


@contextmanager
def _restored_on_crash(screen: int, logs: Path) -> Iterator[None]:
    if sys.platform == "win32" or not os.isatty(screen):
        yield
        return
    import termios

    settings = termios.tcgetattr(screen)

    def restore() -> None:
        with suppress(OSError, termios.error):
            termios.tcsetattr(screen, termios.TCSAFLUSH, settings)
            os.write(screen, _RESET + _RESTORE_TITLE)

    with explained_crashes(logs, screen, restore):
        yield
