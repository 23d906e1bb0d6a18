"""Extracts the text of documents in a child process, under limits on time and memory.

A format's library cannot be interrupted, and inflates whatever a file tells it to. In a child, a
file that crashes it or never ends costs a message, not the conversation.
"""

import hashlib
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import Range
from termchat.core.text import byte_size
from termchat.media.formats.child import ExtractRequest, Response
from termchat.media.formats.result import Extracted
from termchat.media.signatures import Kind
from termchat.system.children import python_use

MAX_SECONDS = 60
MAX_MEMORY = 10**9
_POLL_S = 0.02
# A bare package stands in for `termchat`, whose own import loads the whole Python API.
_PROGRAM = (
    "import sys, types; sys.modules['termchat'] = package = types.ModuleType('termchat'); "
    "package.__path__ = sys.argv[1:]; from termchat.media.formats.child import serve; serve()"
)
OnProgress = Callable[[float], object]
"""A callback that gets the share of the work that is done. It may raise `StoppedError`."""


def ignore_progress(_share: float) -> None:
    """Stand in for an `OnProgress` where nobody follows the work."""


def extract(
    kind: Kind,
    data: bytes,
    name: str,
    part: Range | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Extracted:
    """Extract a document's text. It is remembered by content, so a stored copy costs nothing."""
    remembered = _results_for(hashlib.sha256(data).digest())
    for (first, last), result in list(remembered.items()):
        if (first, last) == _range_ends(part, result.total):
            return result
    with closing(Extractor()) as extractor:
        result = extractor.extract(kind, data, name, part, on_progress=on_progress)
    remembered[_range_ends(part, result.total)] = result
    return result


@lru_cache(maxsize=16)
def _results_for(_content_hash: bytes) -> dict[tuple[int, int], Extracted]:
    return {}


def _range_ends(part: Range | None, total: int) -> tuple[int, int]:
    return (part.first, min(part.last, total)) if part else (1, total)


class Extractor:
    """Runs one child for any number of files, starting it when needed and after a failure."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def extract(
        self,
        kind: Kind,
        data: bytes,
        name: str,
        part: Range | None = None,
        pictures: tuple[str, ...] = (),
        on_progress: OnProgress = ignore_progress,
    ) -> Extracted:
        start, stop = (part.first - 1, part.last) if part else (0, None)
        request = ExtractRequest(kind, len(data), start, stop, pictures, MAX_SECONDS)
        try:
            child = self._child or self._start(name)
            assert child.stdin
            with suppress(OSError):  # it has died, which its output will show
                child.stdin.writelines((msgspec.json.encode(request), b"\n", data))
                child.stdin.flush()
            result = self._watch(child, name, on_progress)
        except BaseException:
            self.close()
            raise
        if isinstance(result, str):
            raise TermchatError("attachment", f"{name} {result}")
        return result

    def close(self) -> None:
        child, self._child = self._child, None
        if child and child.stdin:
            child.kill()
            child.wait()
            with suppress(OSError):
                child.stdin.close()

    def _start(self, name: str) -> subprocess.Popen[bytes]:
        try:
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, Path(__file__).parents[1]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            problem = f"Cannot start the reader for {name}: {error.strerror or error}."
            raise TermchatError("attachment", f"{problem} Free some memory.") from error
        self._lines = queue.SimpleQueue()
        threading.Thread(target=_relay, args=(child, self._lines), daemon=True).start()
        return child

    def _watch(
        self, child: subprocess.Popen[bytes], name: str, on_progress: OnProgress
    ) -> Extracted | str:
        deadline, share = time.monotonic() + MAX_SECONDS, 0.0
        while time.monotonic() < deadline and python_use(child.pid).memory <= MAX_MEMORY:
            on_progress(share)
            with suppress(queue.Empty):
                if not (line := self._lines.get(timeout=_POLL_S)).endswith(b"\n"):
                    problem = f"{name} is damaged, and crashed the reader. Save it again."
                    raise TermchatError("attachment", problem)
                response: Response = msgspec.json.decode(line, type=Response)
                if isinstance(response, Extracted | str):
                    return response
                share = response
        raise TermchatError(
            "attachment",
            f"{name} takes more than the limit of {MAX_SECONDS} s or {byte_size(MAX_MEMORY)} of "
            "memory to read. Save the part that you need as a new file, and attach that.",
        )


def _relay(child: subprocess.Popen[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    assert child.stdout
    with child.stdout:
        for line in child.stdout:
            lines.put(line)
    lines.put(b"")
