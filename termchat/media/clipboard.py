"""Reaches the system clipboard, never waiting long for it."""

import io
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from termchat.core.message import ImagePart
from termchat.core.text import unix_newlines, valid_unicode
from termchat.media.decoding import decode
from termchat.media.files import is_file
from termchat.media.paths import pasted_paths

TIMEOUT_S = 3.0
_READ_BACKS, _READ_BACK_PAUSE_S = 3, 0.05
_T = TypeVar("_T")
_NATIVE = ("darwin", "win32")
_IMAGE_TYPES = ("png", "jpeg", "webp", "gif", "bmp", "tiff", "avif", "heic")
_TEXT_TYPES = ("text/plain;charset=utf-8", "UTF8_STRING", "text/plain", "STRING")
_XCLIP = ("xclip", "-selection", "clipboard", "-o", "-t")
_PROGRAMS = (
    # The variable that names the display, the command that lists types, the one that reads one.
    ("WAYLAND_DISPLAY", ("wl-paste", "--list-types"), ("wl-paste", "--no-newline", "--type")),
    ("DISPLAY", (*_XCLIP, "TARGETS"), _XCLIP),
)
log = logging.getLogger(__name__)


def clipboard_content() -> bytes | list[Path] | str:
    """Return the clipboard's image as a PNG, else its files, else its text, which may be empty."""
    nothing: bytes | list[Path] | str = ""
    return _with_timeout(_content, nothing)


def copy_text(text: str) -> bool:
    """Copy text, and return whether the system clipboard now holds it."""
    import pyperclip

    def copy() -> bool:
        pyperclip.copy(valid_unicode(text))
        # pyperclip does not look at whether its program failed, as one does without its display.
        for _ in range(_READ_BACKS):
            if pyperclip.paste().split() == valid_unicode(text).split():
                return True
            time.sleep(_READ_BACK_PAUSE_S)
        return False

    return _with_timeout(copy, False)


def clipboard_abilities() -> str:
    """Say what can be pasted and copied here, with the fix if that is not everything."""
    if sys.platform in _NATIVE:
        return "text and images"
    if commands := _commands():
        return f"text and images, through {commands[0][0]}"
    if not any(os.environ.get(variable) for variable, _, _ in _PROGRAMS):
        return "no display: copying goes through the terminal (OSC 52); attach images as files"
    ability = "text only" if shutil.which("xsel") else "no clipboard program"
    return f"{ability}: install wl-clipboard (Wayland) or xclip (X11) to paste images"


def _with_timeout(work: Callable[[], _T], default: _T) -> _T:
    """Run `work`, but give `default` if it fails or hangs.

    Neither pyperclip nor Pillow has a timeout, and a clipboard's owner may never answer.
    """
    results = [default]

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:  # each platform fails in its own way
            log.info("The clipboard did not answer: %r", error)

    thread = threading.Thread(target=run, name="clipboard", daemon=True)
    thread.start()
    thread.join(TIMEOUT_S)
    return results[-1]


def _content() -> bytes | list[Path] | str:
    if sys.platform in _NATIVE:
        if found := _native_content():
            return found
    elif commands := _commands():
        return _unix_content(*commands)
    import pyperclip

    return valid_unicode(unix_newlines(pyperclip.paste()))


def _native_content() -> bytes | list[Path] | None:
    from PIL import ImageGrab

    # For a copied file, Finder also offers its icon as the image.
    if sys.platform == "darwin" and b"furl" in _output("osascript", "-e", "clipboard info"):
        script = "POSIX path of (the clipboard as «class furl»)"
        return pasted_paths(os.fsdecode(_output("osascript", "-e", script)))
    found = ImageGrab.grabclipboard()
    if isinstance(found, list):
        return list(filter(is_file, map(Path, found)))
    if found is None:
        return None
    output = io.BytesIO()
    found.save(output, "PNG")
    return output.getvalue()


def _commands() -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    for variable, list_types, read in _PROGRAMS:
        if os.environ.get(variable) and shutil.which(read[0]):
            return list_types, read
    return None


def _unix_content(list_types: tuple[str, ...], read: tuple[str, ...]) -> bytes | list[Path] | str:
    offered = _output(*list_types).decode(errors="replace").splitlines()
    for image_type in (f"image/{name}" for name in _IMAGE_TYPES):
        if image_type in offered and (data := _output(*read, image_type)):
            return data if data.startswith(b"\x89PNG") else _as_png(data)
    uris = _output(*read, "text/uri-list") if "text/uri-list" in offered else b""
    if paths := pasted_paths(os.fsdecode(uris)):
        return paths
    text_type = next((name for name in _TEXT_TYPES if name in offered), None)
    return unix_newlines(decode(_output(*read, text_type)).text) if text_type else ""


def _as_png(data: bytes) -> bytes:
    from termchat.media.images import MAX_PIXELS, load_image

    output = io.BytesIO()
    image = load_image(ImagePart("The clipboard's image", data), MAX_PIXELS)
    image.save(output, "PNG", compress_level=1)
    return output.getvalue()


def _output(*command: str) -> bytes:
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S, check=False
    )
    return b"" if result.returncode else result.stdout
