"""Saves an export as a new file, with its attachments."""

import os
import re
from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePath

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message
from termchat.core.text import counted, one_line, valid_unicode
from termchat.media.files import content
from termchat.store.export.content import exported_file
from termchat.store.export.text import to_json, to_markdown
from termchat.store.sessions.attachments import locate
from termchat.system.files import write_atomically

_FORMS = {".json": "json", ".html": "html", ".htm": "html"}
_UNFIT_FOR_A_NAME = re.compile(r"[^\w.+ -]+|^[. ]+|[. ]+$")


def export_text(conversation: Conversation, folder: Path, form: str) -> str:
    """Write a conversation as `md`, `json` or `html`. `folder` is that of the session file."""
    if form == "html":
        from termchat.store.export.page import to_html

        return to_html(conversation, folder)
    return to_json(conversation) if form == "json" else to_markdown(conversation)


def exported_attachments(conversation: Conversation, form: str) -> list[Attachment]:
    """List the attachments that go in by more than their names."""
    messages = _exported(conversation, form)
    return [item for message in messages for item in message.files if item.path]


def write_export(conversation: Conversation, folder: Path, target: Path, form: str = "") -> str:
    """Export to a new file, by default as its name's ending says. Return a report for the user."""
    if os.path.lexists(target):
        raise TermchatError("disk", f"{target} exists already. Choose another name.")
    form = form or _FORMS.get(target.suffix.lower(), "md")
    attachments = exported_attachments(conversation, form)
    missing = [one_line(item.name, 60) for item in attachments if not locate(folder, item)]
    report = f"Exported to {target}"
    if form != "html" and attachments:
        beside = _new_folder(target)
        conversation, copies = _with_copies(conversation, folder, beside, form)
        report += f", with {counted(copies, 'attachment')} in {beside.name}" if copies else ""
    write_atomically(target, valid_unicode(export_text(conversation, folder, form)).encode())
    return f"{report}. Missing: {', '.join(missing)}." if missing else f"{report}."


def _exported(conversation: Conversation, form: str) -> list[Message]:
    return list(conversation.messages.values()) if form == "json" else conversation.branch()


def _new_folder(target: Path) -> Path:
    stem = f"{target.stem[:60]}_files"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for path in map(target.with_name, names) if not os.path.lexists(path))


def _with_copies(
    conversation: Conversation, folder: Path, beside: Path, form: str
) -> tuple[Conversation, int]:
    """Copy the attachments into `beside`. Return a conversation that links there, and a count."""
    copy, names, taken = conversation.copy(), dict[Path | bytes, str](), set[str]()

    def copied(attachment: Attachment) -> Attachment:
        if not (file := exported_file(folder, attachment)):
            return replace(attachment, path="")
        if file.source not in names:
            names[file.source] = _file_name(file, taken)
            write_atomically(beside / names[file.source], content(file))
        return replace(file, path=f"{beside.name}/{names[file.source]}")

    for message in _exported(conversation, form):
        copy.messages[message.id] = message.with_files(copied)
    return copy, len(names)


def _file_name(file: Attachment, taken: set[str]) -> str:
    """Make a file's name harmless, and unique even where letter case does not count."""
    last = file.name.replace("\\", "/").removesuffix("/").split("/")[-1]
    name = PurePath(_UNFIT_FOR_A_NAME.sub("_", last) or "_")
    stem, suffix = name.stem[:50], name.suffix[:10] or PurePath(file.path).suffix[:10]
    choices = chain([stem + suffix], (f"{stem}-{number}{suffix}" for number in count(2)))
    chosen = next(choice for choice in choices if choice.casefold() not in taken)
    taken.add(chosen.casefold())
    return chosen
