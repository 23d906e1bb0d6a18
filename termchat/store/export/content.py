"""Chooses what goes into an export, which is often meant for other people."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.message import Attachment, DocumentPart, ImagePart, Message
from termchat.core.passages import numbered_sources
from termchat.store.sessions.attachments import locate

_MODEL_FOLDER = re.compile(r"(?s)^(?:[/\\~.]|[A-Za-z]:[/\\])(?:.*[/\\])?")


def as_shown(conversation: Conversation) -> Conversation:
    """Keep what the transcript shows: one branch, with its images, sources and documents' names."""
    return Conversation(
        conversation.title,
        conversation.created,
        _MODEL_FOLDER.sub("", conversation.model),
        head=conversation.head,
        messages={message.id: _shown_message(message) for message in conversation.branch()},
        tags=conversation.tags,
    )


def sources(reply: Message) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each passage that a reply was given."""
    for number, (passage, _) in enumerate(numbered_sources(reply.readings), 1):
        yield f"[{number}] {passage.label}", passage.text


def exported_file(folder: Path, attachment: Attachment) -> Attachment | None:
    """Locate an attachment. Of a range or a folder, give only the text that the model could get."""
    file = locate(folder, attachment)
    if not (isinstance(file, DocumentPart) and (file.range or file.files)):
        return (
            replace(file, origin="", link="", seal="") if isinstance(file, DocumentPart) else file
        )
    from termchat.media.sections import files_of

    blocks = (
        block
        for name, sections in files_of(file)
        for block in (f"==> {name} <==", *(section.text for section in sections))
    )
    name = f"{file.label.removesuffix('/')}.txt"
    return DocumentPart(name, "\n\n".join(blocks).encode(errors="replace"), file.path)


def _shown_message(message: Message) -> Message:
    attachments = map(_shown_attachment, message.attachments)
    shown = message.revised(attachments=attachments, model=_MODEL_FOLDER.sub("", message.model))
    return replace(shown, system=None, sampling=None, extra={}, refreshed=())


def _shown_attachment(file: Attachment) -> Attachment:
    if isinstance(file, DocumentPart):
        return DocumentPart(file.name, range=file.range, files=file.files, left_out=file.left_out)
    return ImagePart(file.name, path=file.path)
