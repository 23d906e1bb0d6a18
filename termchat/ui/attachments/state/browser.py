"""Lists folders for the file dialog."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, ImagePart
from termchat.core.text import byte_size
from termchat.media.paths import typed_path
from termchat.media.signatures import is_image
from termchat.store.state import StateFile
from termchat.system.folders import current_folder


class FolderEntry(NamedTuple):
    name: str
    folder: bool


PARENT = FolderEntry("..", True)
_GLIMPSE_BYTES = 1500


def last_folder(state: StateFile) -> Path:
    """Return the folder that a file was last attached from, if that is still there."""
    folder = current_folder() / state.read().attach_folder
    return folder if os.path.isdir(folder) else current_folder()  # noqa: PTH112 - it never raises


def remember_folder(state: StateFile, chosen: Path) -> None:
    state.update(lambda stored: setattr(stored, "attach_folder", str(chosen.parent)))


def read_folder(folder: Path) -> list[FolderEntry]:
    """List a folder, folders first. Nothing is opened or measured, so a huge one is quick."""
    try:
        with os.scandir(folder) as entries:
            items = [FolderEntry(entry.name, _is_folder(entry)) for entry in entries]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TermchatError("attachment", f"Cannot be read: {cause}.") from error
    return sorted(items, key=lambda item: (not item.folder, item.name.casefold()))


def interpret(typed: str, current: Path) -> tuple[Path, str]:
    """Return the folder that typed text points into, and the part of a name that it ends with."""
    if not any(mark in typed for mark in ("/", os.sep)) and typed != "~":
        return current, typed
    path = Path(os.path.normpath(typed_path(typed, current)))
    if typed.endswith(("/", os.sep)) or typed == "~":
        return path, ""
    return (path, ".") if typed.endswith("/.") else (path.parent, path.name)


def filtered(items: Sequence[FolderEntry], typed: str, *, hidden: bool) -> list[FolderEntry]:
    """Keep the names that hold `typed`: an exact one first, then those that start with it."""
    wanted = typed.casefold()
    hidden = hidden or typed.startswith(".")
    found = [i for i in items if wanted in i.name.casefold() and (hidden or i.name[0] != ".")]
    if not typed:
        return [PARENT, *found]
    found.sort(key=lambda item: (item.name != typed, not item.name.casefold().startswith(wanted)))
    return [PARENT, *found] if typed == PARENT.name else found


def with_deeper(found: list[FolderEntry], deeper: Sequence[str]) -> list[FolderEntry]:
    """Add the matches from below a folder after its own entries."""
    listed = {entry.name for entry in found}
    entries = (FolderEntry(path.removesuffix("/"), path.endswith("/")) for path in deeper)
    return found + [entry for entry in entries if entry.name not in listed]


def glimpse(path: Path) -> tuple[Attachment | None, str]:
    """Return the file if it is an image, and a caption: its size, and how a text begins."""
    try:
        if not path.is_file():  # opening a pipe would block
            return None, "Not an ordinary file."
        with path.open("rb") as file:
            start = file.read(_GLIMPSE_BYTES)
        size = byte_size(path.stat().st_size)
    except OSError as error:
        return None, f"Cannot be read: {error.strerror}."
    if is_image(start):
        image = ImagePart(path.name, path)
        return image, f"{measure(image)} · {size}"
    binary = b"\0" in start or start.startswith(b"%PDF")
    return None, size if binary else f"{size}\n\n{start.decode(errors='replace')}"


def measure(file: Attachment | None) -> str:
    """Give an image's size in pixels, or a document's in bytes."""
    with suppress(TermchatError, OSError):
        if file and file.kind == "image":
            from termchat.media.images import image_size

            return "{}×{}".format(*image_size(file))
        if file and isinstance(file.source, Path):
            return byte_size(file.source.stat().st_size)
    return "missing"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False
