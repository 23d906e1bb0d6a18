"""Takes up what has changed in an attached file or folder since it was last read."""

from dataclasses import replace

from termchat.core.message import DocumentPart
from termchat.media.attachments import load_again
from termchat.media.extraction import OnProgress
from termchat.media.file_texts import TextCache
from termchat.media.files import content
from termchat.media.folders import describe_paths
from termchat.media.packs import listing_of
from termchat.media.privacy import IGNORED, INSTALLED
from termchat.media.sections import files_of, sections_of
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
    old, new = dict(files_of(before)), dict(files_of(now))
    known = listing_of(before).left_out
    unread = {path: why for path, why in listing_of(now).left_out.items() if path not in known}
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
