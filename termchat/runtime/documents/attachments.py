"""Turns a user's file or folder into parts of a message, and says what those lack."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import valid_unicode
from termchat.media.files import content
from termchat.media.web import WebAddress
from termchat.runtime.saving.saver import SessionSaver
from termchat.store.sessions.attachments import content_name, store_attachment

if TYPE_CHECKING:
    from termchat.media.extraction import OnProgress
    from termchat.media.file_texts import TextCache

Source = Path | WebAddress | Attachment


def attach(
    source: Path | Attachment,
    folder: Path | None,
    *,
    beside: Sequence[Attachment] = (),
    cache: "TextCache | None" = None,
    on_progress: "OnProgress" = lambda _: None,
) -> list[Attachment]:
    """Check a file, and copy it into a sessions folder if given. A scan becomes its pages.

    `beside` are the conversation's other files. `on_progress` may raise `StoppedError`.
    """
    from termchat.media.attachments import as_text, load_again, load_attachment, load_path
    from termchat.media.packs import listing_of

    if isinstance(source, Path):
        files = load_path(source, cache=cache, on_progress=on_progress)
    else:
        files = load_attachment(source.source, source.name, on_progress=on_progress)
        if isinstance(source, DocumentPart):
            files = [as_text(file, insist=True) if source.readable else file for file in files]
            files = [
                replace(f, origin=source.origin) if type(f) is DocumentPart else f for f in files
            ]
    if isinstance(document := files[0], DocumentPart):
        name = _name_apart(document, beside)
        if document.files and name != document.name:
            prefix = name.removesuffix(document.name) + listing_of(document).prefix
            document = load_again(replace(document, name=name), cache, on_progress, prefix)
        files = [replace(document, name=name)]
    return [store_attachment(folder, file) if folder else file for file in files]


def left_out(files: Iterable[Attachment], saver: SessionSaver, *, vision: bool) -> dict[str, str]:
    """Return why files of a folder, or parts of a document, do not reach the model."""
    from termchat.media.sections import left_out_of

    lacking = (each for each in _located(files, saver) if each.left_out or each.pictures)
    return {path: why for each in lacking for path, why in left_out_of(each, vision=vision).items()}


def left_out_note(files: Iterable[Attachment], saver: SessionSaver, *, vision: bool) -> str:
    """Say in a sentence what was left out, and why. Empty if nothing was."""
    from termchat.media.folders import describe_paths

    paths = left_out(files, saver, vision=vision)
    return f"Left out: {describe_paths(paths)}." if paths else ""


def code_page_note(files: Iterable[Attachment], saver: SessionSaver) -> str:
    """Say in a sentence which code pages were guessed, and for which files. Empty if none were."""
    from termchat.media.folders import describe_paths
    from termchat.media.sections import code_pages_of

    guesses = (guess for each in _located(files, saver) for guess in code_pages_of(each).items())
    paths = {path: f"read as {code_page}" for path, code_page in guesses}
    return f"Not Unicode: {describe_paths(paths)}." if paths else ""


def _located(files: Iterable[Attachment], saver: SessionSaver) -> list[DocumentPart]:
    found = (saver.locate(file) or file for file in files)
    return [file for file in found if isinstance(file, DocumentPart) and file.source]


def _name_apart(document: DocumentPart, beside: Sequence[Attachment]) -> str:
    """Find a name that no other document has, so that people and models can tell them apart."""
    others = (each for each in beside if isinstance(each, DocumentPart))
    taken = {each.label for each in others if not _is_version_of(document, each)}
    return next(
        name for name in _names(document) if replace(document, name=name).label not in taken
    )


def _is_version_of(document: DocumentPart, other: DocumentPart) -> bool:
    if document.origin:
        return other.origin == document.origin
    return other.source == document.source or content_name(content(document)) in other.path


def _names(document: DocumentPart) -> Iterator[str]:
    """Yield its name, then that with more and more of its path, and then with a number."""
    yield (name := document.name)
    if (origin := Path(document.origin)).is_absolute():
        for folder in reversed(origin.parts[1 : -1 - name.rstrip("/").count("/")]):
            yield (name := f"{valid_unicode(folder)}/{name}")
    numbered = "{1}/{0}" if document.files else "{0} {1}"
    yield from (numbered.format(document.name, number) for number in itertools.count(2))
