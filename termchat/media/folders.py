"""Loads a folder, or the files that a glob matches, as one document."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.text import byte_size, one_line, valid_unicode
from termchat.media.extraction import Extractor, OnProgress
from termchat.media.file_texts import FileText, StampedFile, TextCache, in_runs, read_files
from termchat.media.files import MAX_ATTACHMENT_BYTES
from termchat.media.ignoring import slashed
from termchat.media.packs import FolderListing, Pack, listing_of, packed
from termchat.media.walking import walk
from termchat.system.cache import digest

MAX_FILES = 50_000
_NARROW = "Attach a subfolder, or a glob such as 'src/**/*.py'."
_EXAMPLES = 3


def load_folder(
    root: Path,
    pattern: str,
    name: str,
    prefix: str,
    cache: TextCache,
    on_progress: OnProgress,
    earlier: DocumentPart | None = None,
) -> DocumentPart:
    """Load the text of the files as one document, leaving out any that fail.

    `prefix` goes before the path of each file. The packs of an `earlier` version are used again.
    """
    files, passed_over = _list_files(root, pattern, name, prefix, on_progress)
    before = {pack.stamp: pack for pack in listing_of(earlier).packs} if earlier else {}
    packs, data, done = list[Pack](), dict(earlier.packs if earlier else {}), 0
    with closing(Extractor()) as extractor:
        for run in in_runs(files):

            def report(share: float, done: int = done, count: int = len(run)) -> None:
                on_progress((done + share * count) / len(files))

            stamp = digest(run) if all(file.stamp for file in run) else ""
            if not (pack := before.get(stamp) if stamp else None):
                pack, text = _pack_of(run, read_files(run, cache, extractor, report), stamp)
                data[pack.name] = text
            packs.append(pack)
            done += len(run)
            _check_size(sum(pack.size for pack in packs), name)
    listing = FolderListing(passed_over, packs=tuple(packs), prefix=prefix)
    left_out = listing.all_left_out
    if not (count := sum(pack.files for pack in packs)):
        nothing = "matches no file" if pattern else "is an empty folder"
        cause = (
            f"has no text to read. Left out: {describe_paths(left_out)}" if left_out else nothing
        )
        raise TermchatError("attachment", f"{name} {cause}. Check the path, or name the files.")
    return DocumentPart(
        name,
        msgspec.json.encode(listing),
        encoding=", ".join(sorted(set(listing.all_code_pages.values()))),
        files=count,
        left_out=len(left_out),
        packs={pack.name: data[pack.name] for pack in packs if pack.name in data},
    )


def _list_files(
    root: Path, pattern: str, name: str, prefix: str, on_progress: OnProgress
) -> tuple[list[StampedFile], dict[str, str]]:
    """List the files to read in the order of their names, and say why each other is left out."""
    paths, left_out, top = {}, {}, slashed(Path(os.path.realpath(root)))
    for count, found in enumerate(walk(root, pattern)):
        on_progress(0)
        if count >= MAX_FILES:
            problem = f"{name} has more than the limit of {MAX_FILES:,} files."
            raise TermchatError("attachment", f"{problem} {_NARROW}")
        if found.left_out:
            left_out[valid_unicode(prefix + found.path)] = found.left_out
        elif found.is_usable_file:
            paths[valid_unicode(prefix + found.path)] = top + found.path
    return [StampedFile.of(*each) for each in sorted(paths.items())], left_out


def _pack_of(
    files: Sequence[StampedFile], texts: Sequence[FileText], stamp: str
) -> tuple[Pack, bytes]:
    left_out, code_pages = dict[str, str](), dict[str, str]()
    for (name, *_), text in zip(files, texts, strict=True):
        left_out |= {name: text.problem} if text.problem else {}
        left_out |= {f"{name}: {label}": "not text" for label in text.unshown}
        code_pages |= {name: text.code_page} if text.code_page else {}
    pack, data = packed([text.sections for text in texts if text.sections])
    return replace(pack, stamp=stamp, left_out=left_out, code_pages=code_pages), data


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
