"""Takes in what a user names: a file, a part of one, a folder or a glob."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import valid_unicode
from termchat.media.extraction import OnProgress, unwatched
from termchat.media.folders import take_folder
from termchat.media.intake import MAX_PICTURES, no_range_error, take
from termchat.media.paths import AS_TEXT, parse_range, split_glob, split_suffix
from termchat.media.reading import is_folder
from termchat.media.sections import is_html
from termchat.media.signatures import IMAGE_NAME
from termchat.media.walking import walk


def take_named(
    named: Path, *, vision: bool = True, on_progress: OnProgress = unwatched
) -> Sequence[Attachment]:
    """For a path that the user gave. What a model or a client names goes to `take` instead."""
    if not os.path.lexists(named):
        named = Path(os.path.expanduser(named))  # noqa: PTH111 - this one never raises
    path, suffix = split_suffix(named)
    part = parse_range(suffix, path) if suffix not in ("", AS_TEXT) else None
    if (glob := split_glob(path)) or is_folder(path):
        if part:
            raise no_range_error(shown_name(path))
        files = _take_many(*(glob or (path, "")), on_progress)
    else:
        files = take(path, shown_name(path), vision=vision, part=part, on_progress=on_progress)
    return [_as_text(file) for file in files] if suffix == AS_TEXT else files


def shown_name(path: Path) -> str:
    """Its path from the current folder if it lies below that, or was typed so. Else its name."""
    if path.is_absolute() and not path.is_relative_to(Path.cwd()):
        return path.name or str(path)
    return Path(os.path.relpath(path)).as_posix()


def _take_many(root: Path, pattern: str, on_progress: OnProgress) -> Sequence[Attachment]:
    if not is_folder(root):
        raise TermchatError("attachment", f"{root} does not exist. Check the path.")
    prefix = "" if (shown := shown_name(root)) == "." else shown.removesuffix("/") + "/"
    name = valid_unicode(prefix + pattern or f"{Path.cwd().name}/")
    if IMAGE_NAME.search(pattern) and (pictures := _pictures(root, pattern, name)):
        return [image for picture in pictures for image in take(picture)]
    return [take_folder(root, pattern, name, prefix, on_progress)]


def _pictures(root: Path, pattern: str, name: str) -> list[Path]:
    matches = (root / found.path for found in walk(root, pattern) if found.is_usable_file)
    if len(paths := list(islice(matches, MAX_PICTURES + 1))) > MAX_PICTURES:
        problem = f"{name} matches more than the limit of {MAX_PICTURES} images."
        raise TermchatError("attachment", f"{problem} Choose fewer.")
    return paths


def _as_text(file: Attachment) -> Attachment:
    is_page = isinstance(file, DocumentPart) and is_html(file)
    return replace(file, readable=True) if isinstance(file, DocumentPart) and is_page else file
