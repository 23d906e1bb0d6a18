"""Turns a user's file or folder into parts of a message."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import valid_unicode
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.saving.saver import SessionSaver
from termchat.runtime.tasks import Reporter, in_thread
from termchat.store.sessions.attachments import store_attachment

_REPORT_EVERY_S = 0.1


def attach(
    source: Path | Attachment,
    folder: Path | None,
    *,
    vision: bool,
    beside: Sequence[Attachment] = (),
    on_progress: Callable[[float], object] = lambda _: None,
) -> list[Attachment]:
    """Check a file, and copy it into a sessions folder if given. A scan becomes its pages.

    `beside` are the message's other files. `on_progress` hears of work that takes long enough
    to show, and may raise `StoppedError`.
    """
    from termchat.media.attachments import load_attachment, load_path

    reported = time.monotonic()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _REPORT_EVERY_S:
            reported = time.monotonic()
            on_progress(share)

    if isinstance(source, Path):
        files = load_path(source, vision=vision, on_progress=report)
    else:
        files = load_attachment(source.source, source.name, vision=vision, on_progress=report)
    kept = [store_attachment(folder, file) if folder else file for file in files]
    return [_told_apart(f, source, beside) for f in kept] if isinstance(source, Path) else kept


async def attach_in_thread(
    source: Path | Attachment,
    folder: Path | None,
    beside: Sequence[Attachment],
    on_progress: OnProgress,
    *,
    vision: bool,
) -> list[Attachment]:
    """Run `attach` on a thread, which stops if the caller is cancelled."""
    progress = partial(WorkProgress, "attach", f"attaching {source.name}")
    with Reporter[float](lambda share: on_progress(progress(share))) as report:
        return await in_thread(
            lambda: attach(source, folder, vision=vision, beside=beside, on_progress=report)
        )


def left_out(files: Iterable[Attachment], saver: SessionSaver) -> dict[str, str]:
    """Return why files were left out of any attached folders, by path."""
    from termchat.media.sections import left_out_of

    folders = (saver.locate(f) or f for f in files if isinstance(f, DocumentPart) and f.left_out)
    lists = (
        left_out_of(each) for each in folders if isinstance(each, DocumentPart) and each.source
    )
    return {path: reason for each in lists for path, reason in each.items()}


def left_out_note(files: Iterable[Attachment], saver: SessionSaver) -> str:
    """Say in a sentence which files were left out, and why. Empty if none were."""
    from termchat.media.folders import describe_left_out

    return f"Left out: {describe_left_out(paths)}." if (paths := left_out(files, saver)) else ""


def _told_apart(file: Attachment, named: Path, beside: Sequence[Attachment]) -> Attachment:
    """Name a document from another folder by as much of its path as no namesake shares."""
    if not isinstance(file, DocumentPart) or file.files or named.is_relative_to(Path.cwd()):
        return file
    taken = {
        other.name for other in beside if (other.path, other.source) != (file.path, file.source)
    }
    name, above = file.name, list(named.parent.parts[1:]) if named.is_absolute() else []
    while name in taken and above:
        name = f"{valid_unicode(above.pop())}/{name}"
    return replace(file, name=name)
