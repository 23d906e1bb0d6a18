"""Turns a user's file, folder or web address into parts of a message."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import valid_unicode
from termchat.media.web import WebAddress, fetch
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.tasks import Reporter, in_thread
from termchat.store.sessions.attachments import store_attachment
from termchat.system.folders import current_folder

Source = Path | WebAddress | Attachment
_REPORT_EVERY_S = 0.1


def attach(
    source: Path | Attachment,
    folder: Path | None,
    *,
    beside: Sequence[Attachment] = (),
    on_progress: Callable[[float], object] = lambda _: None,
) -> list[Attachment]:
    """Check a file, and copy it into a sessions folder if given. A scan becomes its pages.

    `beside` are the message's other files. `on_progress` hears of work that takes long enough
    to show, and may raise `StoppedError`.
    """
    from termchat.media.attachments import as_text, load_attachment, load_path

    reported = time.monotonic()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_EVERY_S:
            reported = time.monotonic()
            on_progress(share)

    if isinstance(source, Path):
        files = load_path(source, on_progress=report)
    else:
        files = load_attachment(source.source, source.name, on_progress=report)
        if isinstance(source, DocumentPart) and source.readable:
            files = [as_text(file, insist=True) for file in files]
    kept = [store_attachment(folder, file) if folder else file for file in files]
    return [_told_apart(f, source, beside) for f in kept] if isinstance(source, Path) else kept


async def attach_in_thread(
    source: Source,
    folder: Path | None,
    beside: Sequence[Attachment],
    on_progress: OnProgress,
) -> list[Attachment]:
    """Run `attach` on a thread, which stops if the caller is cancelled. An address is fetched."""
    file = await fetch(source) if isinstance(source, WebAddress) else source
    progress = partial(WorkProgress, "attach", f"attaching {source.name}")
    with Reporter[float](lambda share: on_progress(progress(share))) as report:
        return await in_thread(lambda: attach(file, folder, beside=beside, on_progress=report))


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


def _told_apart(file: Attachment, named: Path, beside: Sequence[Attachment]) -> Attachment:
    """Name a document from another folder by as much of its path as no namesake shares."""
    if not isinstance(file, DocumentPart) or file.files or named.is_relative_to(current_folder()):
        return file
    taken = {
        other.name for other in beside if (other.path, other.source) != (file.path, file.source)
    }
    name, above = file.name, list(named.parent.parts[1:]) if named.is_absolute() else []
    while name in taken and above:
        name = f"{valid_unicode(above.pop())}/{name}"
    return replace(file, name=name)
