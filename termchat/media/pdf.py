"""Reads a PDF in a short-lived child process.

PDFium is not thread-safe, cannot be interrupted, and inflates whatever a file tells it to. In a
child, a PDF that crashes it or never ends costs a message, not the conversation.
"""

import base64
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.text import byte_size, unix_newlines, valid_unicode

MAX_SCANNED_PAGES = 50
MAX_SECONDS = 60
MAX_MEMORY = 10**9
_POLL_S = 0.02
# Readers allow junk before the header, but text that only mentions one is not a PDF.
_HEADER = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*%PDF-|.{0,1024}?%PDF-\d\.\d\s+%[\x80-\xff]{4}")
_PROBLEMS = {
    "encrypted": "is an encrypted PDF. Save a copy without the password, and attach that.",
    "damaged": "is a PDF that is damaged or cut short. Download or export it again.",
    "long": f"is a scan of more than the limit of {MAX_SCANNED_PAGES} pages. Attach a part of it.",
}


@dataclass(frozen=True)
class Pdf:
    """What was read from a PDF: its text, or the images of its scanned pages."""

    texts: tuple[str, ...]
    """One for each page. None for a scan."""
    pages: tuple[bytes, ...]
    """A scan's pages as JPEG, if they were asked for."""


def is_pdf(data: bytes) -> bool:
    return _HEADER.match(data) is not None


def no_text_error(name: str) -> TermchatError:
    return TermchatError(
        "attachment",
        f"{name} has no text: its pages are scanned pictures. "
        "Attach it with a vision model loaded, or run OCR on it first.",
    )


def read_pdf(data: bytes, name: str, *, render: bool) -> Pdf:
    """The text of a PDF, or with `render`, the pages of one that has none."""
    try:
        output = _run_reader(data, name, MAX_SCANNED_PAGES if render else 0)
    except OSError as error:
        problem = f"Cannot start the PDF reader for {name}: {error.strerror or error}."
        raise TermchatError("attachment", f"{problem} Free some memory or disk space.") from error
    result = json.loads(output) if output else {"problem": "damaged"}
    if "problem" in result:
        raise TermchatError("attachment", f"{name} {_PROBLEMS[result['problem']]}")
    texts = tuple(valid_unicode(unix_newlines(text)) for text in result["texts"])
    return Pdf(texts, tuple(map(base64.b64decode, result["pages"])))


def _run_reader(data: bytes, name: str, max_pages: int) -> bytes:
    script = Path(__file__).with_name("pdf_reader.py")
    # A file, not a pipe: `communicate` stops feeding its input after the first timeout.
    with tempfile.TemporaryFile() as source:
        source.write(data)
        source.seek(0)
        with subprocess.Popen(
            [sys.executable, "-P", script, str(max_pages)],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child:
            try:
                return _watch(child, name)
            finally:
                child.kill()


def _watch(child: subprocess.Popen[bytes], name: str) -> bytes:
    import psutil

    deadline = time.monotonic() + MAX_SECONDS
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            output, _ = child.communicate(timeout=_POLL_S)
            return b"" if child.returncode else output
        with suppress(psutil.Error):
            process = psutil.Process(child.pid)
            # In a Windows virtual environment, python.exe only launches the real interpreter.
            family = [process, *process.children()] if sys.platform == "win32" else [process]
            if sum(member.memory_info().rss for member in family) > MAX_MEMORY:
                break
    raise TermchatError(
        "attachment",
        f"{name} takes more than the limit of {MAX_SECONDS} s or {byte_size(MAX_MEMORY)} of memory "
        "to read. Print the pages you need to a new PDF, and attach that.",
    )
