"""Takes up what has changed in an attached file or folder since it was last read."""

from dataclasses import replace

from termchat.core.message import DocumentPart
from termchat.media.attachments import load_again
from termchat.media.extraction import OnProgress
from termchat.media.file_texts import TextCache
from termchat.media.files import content
from termchat.media.folders import describe_paths
from termchat.media.packs import changed_files, listing_of
from termchat.media.privacy import IGNORED, INSTALLED
from termchat.media.sections import sections_of
from termchat.media.walking import BACKUP, HIDDEN

_EXPECTED = (HIDDEN, BACKUP, IGNORED, INSTALLED)
"""The reasons to leave out a new file that are not worth telling."""


def newer_version(
    document: DocumentPart, cache: TextCache, on_progress: OnProgress
) -> DocumentPart | None:
    """Load a document again from its origin, with its `changes`. None if it is as it was."""
    now = load_again(document, cache, on_progress)
    if now is document or content(now) == content(document):
        return None
    if document.files:
        changes = _what_changed(document, now)
    else:
        same_part = document.range and sections_of(now) == sections_of(document)
        changes = {} if same_part else {document.name: "changed"}
    read = "auto" if document.read == "parts" else document.read
    return replace(now, changes=describe_paths(changes), read=read) if changes else None


def _what_changed(before: DocumentPart, now: DocumentPart) -> dict[str, str]:
    changes, known = changed_files(before, now), listing_of(before).all_left_out
    for path, why in listing_of(now).all_left_out.items():
        if path not in known and (path in changes or why not in _EXPECTED):
            changes[path] = f"left out: {why}"
    return changes
