"""Works out what a model sees of a branch: each question as it was given, after any summary."""

from collections.abc import Sequence
from dataclasses import replace

from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt, pinned_among
from termchat.media.layout import is_missing

_SUMMARY = "A summary of the earlier part of this conversation:"


def as_given(question: Message, readings: Sequence[ReadingPart]) -> Message:
    """With the documents that were read whole, and the passages or notes in place of the others."""
    if not (readings or question.documents):
        return question
    modes = {name: reading.mode for reading in readings for name in reading.documents}

    def is_shown(file: Attachment) -> bool:
        if not isinstance(file, DocumentPart):
            return True
        if file.name in modes:
            return modes[file.name] == "whole"
        return file.read == "whole" or is_missing(file)

    return question.revised(
        attachments=filter(is_shown, question.attachments),
        readings=[reading for reading in readings if reading.passages],
    )


def prompt_from(branch: Sequence[Message], blank: Prompt) -> Prompt:
    """Fill a prompt that has only its settings. A last question keeps all its documents.

    Each reply holds the record of what its question was given. One that never got to an answer
    counts only for that.
    """
    covered = summarised(branch[:-1])
    seen: list[Message] = []
    searchable: dict[DocumentPart, DocumentPart] = {}
    replaced = 0
    for index, message in enumerate(branch):
        last = index == len(branch) - 1
        if message.role == "user" and not last:
            for document in message.documents:
                searchable.pop(key := identity(document), None)
                if document.read != "whole" or index < covered:
                    searchable[key] = document
            message = as_given(message, branch[index + 1].readings)
        if message.role != "assistant" or message.text or message.tool_calls or last:
            seen.append(message)
            replaced += index < covered
    return replace(
        blank,
        messages=(*pinned_among(seen[:replaced]), *seen[replaced:]),
        system=_with_summary(blank.system, branch[covered - 1].summary if covered else ""),
        documents=tuple(searchable.values()),
    )


def summarised(branch: Sequence[Message]) -> int:
    """How many messages the newest summary stands for."""
    return max((n + 1 for n, message in enumerate(branch) if message.summary), default=0)


def identity(document: DocumentPart) -> DocumentPart:
    """The same for one file, however it is to be read."""
    return replace(document, read="whole", readable=False)


def _with_summary(system: str, summary: str) -> str:
    """In the system prompt, the note can never drop out, and no template minds it."""
    return f"{system}\n\n{_SUMMARY}\n{summary}".lstrip("\n") if summary else system
