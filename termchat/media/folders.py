"""Loads a folder, or the files that a glob matches, as one document."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import byte_size, one_line, valid_unicode
from termchat.media.extraction import OnProgress
from termchat.media.file_texts import TextCache, read_files
from termchat.media.files import MAX_ATTACHMENT_BYTES
from termchat.media.ignoring import slashed
from termchat.media.packs import FolderListing, as_folder
from termchat.media.walking import walk

MAX_FILES = 50_000
_NARROW = "Attach a subfolder, or a glob such as 'src/**/*.py'."
_EXAMPLES = 3


def load_folder(
    root: Path, pattern: str, name: str, prefix: str, cache: TextCache, on_progress: OnProgress
) -> DocumentPart:
    """Load the text of the files as one document, leaving out any that fail.

    `prefix` goes before the path of each file.
    """
    paths, left_out, code_pages = {}, {}, {}
    top = slashed(Path(os.path.realpath(root)))
    for count, found in enumerate(walk(root, pattern)):
        on_progress(0)
        if count >= MAX_FILES:
            problem = f"{name} has more than the limit of {MAX_FILES:,} files."
            raise TermchatError("attachment", f"{problem} {_NARROW}")
        if found.left_out:
            left_out[valid_unicode(prefix + found.path)] = found.left_out
        elif found.is_usable_file:
            paths[valid_unicode(prefix + found.path)] = top + found.path
    files, size = [], 0
    for file, text in read_files(dict(sorted(paths.items())), cache, on_progress):
        left_out |= {f"{file}: {label}": "not text" for label in text.unshown}
        if text.code_page:
            code_pages[file] = text.code_page
        if text.problem:
            left_out[file] = text.problem
        else:
            files.append(tuple(section.named(file) for section in text.sections))
            _check_size(size := size + sum(len(each.text) for each in text.sections), name)
    left_out = dict(sorted(left_out.items()))
    if not files:
        nothing = "matches no file" if pattern else "is an empty folder"
        cause = (
            f"has no text to read. Left out: {describe_paths(left_out)}" if left_out else nothing
        )
        raise TermchatError("attachment", f"{name} {cause}. Check the path, or name the files.")
    folder = as_folder(name, files, FolderListing(left_out, code_pages, prefix=prefix))
    _check_size(sum(map(len, folder.packs.values())), name)
    guesses = ", ".join(sorted(set(code_pages.values())))
    return replace(folder, encoding=guesses, left_out=len(left_out))


def describe_paths(reasons: Mapping[str, str]) -> str:
    """List each reason after the first few of its paths."""
    by_reason: dict[str, list[str]] = {}
    for path, reason in reasons.items():
        by_reason.setdefault(reason, []).append(path)
    groups = []
    for reason, paths in by_reason.items():
        more = f" and {len(paths) - _EXAMPLES:,} more" if len(paths) > _EXAMPLES else ""
        groups.append(f"{', '.join(map(one_line, paths[:_EXAMPLES]))}{more} ({reason})")
    return "; ".join(groups)


def _check_size(size: int, name: str) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        problem = f"{name} holds more than the limit of {byte_size(MAX_ATTACHMENT_BYTES)} of text."
        raise TermchatError("attachment", f"{problem} {_NARROW}")
