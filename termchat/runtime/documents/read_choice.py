"""Puts a user's choice of how to read into a question."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadChoice
from termchat.runtime.history import as_given, summarised
from termchat.runtime.versions import DocumentVersions


def read_as(files: Iterable[Attachment], read: ReadChoice) -> list[Attachment]:
    return [replace(f, read=read) if isinstance(f, DocumentPart) else f for f in files]


def with_choice(question: Message, branch: Sequence[Message], read: ReadChoice) -> Message:
    """Apply a choice to a question's documents. If it has none, attach the branch's again."""
    if question.documents:
        return question.revised(attachments=read_as(question.attachments, read))
    again = [] if read == "auto" else _documents_to_reread(branch, read)
    return question.revised(attachments=(*question.attachments, *again))


def _documents_to_reread(branch: Sequence[Message], read: ReadChoice) -> list[Attachment]:
    """List the branch's documents, except those that a follow-up already gets in this way."""
    latest: dict[str, tuple[DocumentPart, bool]] = {}
    out_of_view = max(summarised(branch), branch[-1].dropped if branch else 0)
    versions = DocumentVersions(branch)
    for index, message in enumerate(versions.branch):
        readings = [r for reply in branch[index + 1 : index + 2] for r in reply.readings]
        whole = as_given(message, readings).documents
        for document in versions.current(index, message.documents):
            latest[document.id] = document, index >= out_of_view and document in whole
    wanted = (
        replace(document, changes="")
        for document, seen in latest.values()
        if not (seen if read == "whole" else document.read == read != "parts")
    )
    return read_as(wanted, read)
