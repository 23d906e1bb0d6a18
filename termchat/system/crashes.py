"""Says why the process is ending when native code crashes."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STDERR = 2
_CUT_SHORT = (
    "termchat crashed (SIGBUS): a model's file was cut short, or its disk went away, while it was "
    "loaded. Check the file, and start again. With --no-mmap, a loaded model needs no file.\n"
)


@contextmanager
def explained_crashes(
    logs: Path, output: int = _STDERR, first: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """On a fatal signal, call `first`, write the reason to `output`, and end by that signal."""
    if sys.platform == "win32":
        yield
        return
    libc, crashing = ctypes.CDLL(None), threading.Lock()
    libc.signal.restype, libc.signal.argtypes = ctypes.c_void_p, (ctypes.c_int, ctypes.c_void_p)
    usual = f"termchat crashed in native code; see {logs}. Start it again to carry on.\n"

    # Python's own handlers run only between bytecodes of the main thread, which a crash never
    # reaches. This one is called by the C library, on the thread that crashed.
    def on_fatal_signal(number: int) -> None:
        crashing.acquire()  # llama.cpp's threads crash together, and only the first reports it
        signal.alarm(2)  # ends the process even if the next lines hang
        first()
        with suppress(OSError):
            os.write(output, os.fsencode(_CUT_SHORT if number == signal.SIGBUS else usual))
        libc.signal(number, None)
        os.kill(os.getpid(), number)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(on_fatal_signal)
    fatal = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
    earlier = {number: libc.signal(number, handler) for number in fatal}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            libc.signal(number, previous)
