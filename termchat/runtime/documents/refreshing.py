"""Takes up what has changed in an attached file or folder since it was last read."""

from dataclasses import replace
from itertools import groupby

from termchat.core.message import DocumentPart
from termchat.core.passages import Section
from termchat.media.attachments import load_again
from termchat.media.extraction import OnProgress
from termchat.media.file_texts import TextCache
from termchat.media.files import content
from termchat.media.folders import describe_paths
from termchat.media.packs import folder_sections, listing_of, pack_names
from termchat.media.privacy import IGNORED, INSTALLED
from termchat.media.sections import sections_of
from termchat.media.walking import HIDDEN


def newer_version(
    document: DocumentPart, cache: TextCache, on_progress: OnProgress
) -> DocumentPart | None:
    """Load a document again from its origin, with its `changes`. None if it is as it was."""
    now = load_again(document, cache, on_progress)
    if content(now) == content(document) and now.range == document.range:
        return None
    if document.files:
        changes = _changed_files(document, now)
    else:
        same_part = document.range and sections_of(now) == sections_of(document)
        changes = {} if same_part else {document.name: "changed"}
    read = "auto" if document.read == "parts" else document.read
    return replace(now, changes=describe_paths(changes), read=read) if changes else None


def _changed_files(before: DocumentPart, now: DocumentPart) -> dict[str, str]:
    old, new = _files_apart(before, now), _files_apart(now, before)
    known = listing_of(before).all_left_out
    unread = {path: why for path, why in listing_of(now).all_left_out.items() if path not in known}
    return {
        **{name: "changed" for name in new if name in old and new[name] != old[name]},
        **{name: "new" for name in new if name not in old},
        **{name: "deleted" for name in old if name not in new},
        **{
            path: f"left out: {why}"
            for path, why in unread.items()
            if path in old or why not in (HIDDEN, IGNORED, INSTALLED)
        },
    }


def _files_apart(folder: DocumentPart, other: DocumentPart) -> dict[str, list[Section]]:
    """Give the sections of each file in the packs that the other version does not have."""
    sections = folder_sections(folder, without=set(pack_names(other)))
    return {name: list(run) for name, run in groupby(sections, lambda section: section.name)}
