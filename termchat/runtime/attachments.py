"""Turns a user's file or folder into parts of a message."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import counted, one_line, valid_unicode
from termchat.store.attachments import store_attachment


def attach(
    source: Path | Attachment,
    folder: Path | None,
    *,
    vision: bool,
    beside: Sequence[Attachment] = (),
    on_progress: Callable[[float], object] = lambda _: None,
) -> list[Attachment]:
    """Check a file, and copy it into a sessions folder if given. A scan becomes its pages.

    `beside` are the message's other files. `on_progress` may raise `StoppedError`.
    """
    from termchat.media.intake import take
    from termchat.media.references import take_named

    if isinstance(source, Path):
        files = take_named(source, vision=vision, on_progress=on_progress)
    else:
        files = take(source.source, source.name, vision=vision, on_progress=on_progress)
    kept = [store_attachment(folder, file) if folder else file for file in files]
    return [_told_apart(f, source, beside) for f in kept] if isinstance(source, Path) else kept


def left_out_note(document: DocumentPart) -> str:
    """What a folder holds and what it does not. Empty if nothing was left out."""
    from termchat.media.folders import tally
    from termchat.media.sections import left_out_of

    if not document.left_out:
        return ""
    holds = f"{one_line(document.name)} holds {counted(document.files, 'file')}."
    return f"{holds} Left out: {tally(left_out_of(document))}."


def _told_apart(file: Attachment, named: Path, beside: Sequence[Attachment]) -> Attachment:
    """A document from elsewhere gets as much of its path as sets it apart from its namesakes."""
    if not isinstance(file, DocumentPart) or file.files or named.is_relative_to(Path.cwd()):
        return file
    taken = {
        other.name for other in beside if (other.path, other.source) != (file.path, file.source)
    }
    name, above = file.name, list(named.parent.parts[1:]) if named.is_absolute() else []
    while name in taken and above:
        name = f"{valid_unicode(above.pop())}/{name}"
    return replace(file, name=name)
