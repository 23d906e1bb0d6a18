"""Works out what a model sees of a branch: each question as it was given, after any summary."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from termchat.core.calls import with_every_result
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt, pinned_among
from termchat.media.layout import is_missing
from termchat.media.pictures import load_pictures
from termchat.store.sessions.attachments import located

_SUMMARY = "A summary of the earlier part of this conversation:"


def as_given(
    question: Message, readings: Sequence[ReadingPart], pictures: Sequence[Attachment] = ()
) -> Message:
    """Keep a question's documents that were read whole, with passages or notes for the others."""
    if not (readings or question.documents):
        return question
    modes = {name: reading.mode for reading in readings[::-1] for name in reading.documents}

    def is_shown(file: Attachment) -> bool:
        if not isinstance(file, DocumentPart):
            return True
        if file.name in modes:
            return modes[file.name] == "whole"
        return file.read == "whole" or is_missing(file)

    return question.revised(
        attachments=(*filter(is_shown, question.attachments), *pictures),
        readings=[reading for reading in readings if reading.passages],
    )


def prompt_from(
    blank: Prompt, branch: Sequence[Message], folder: Path | None, continued: int = 0
) -> Prompt:
    """Fill a prompt that has only its settings. This looks at every message and file.

    An empty reply at the branch's end is left out, unless it is being `continued` in its thinking.
    """
    if branch and (end := branch[-1]).role == "assistant":
        begun = end.text or (end.id == continued and end.thinking)
        words = end.revised(tool_calls=()) if end.tool_calls else end
        branch = [*branch[:-1], words] if begun else branch[:-1]
    messages = with_every_result(branch)
    return _with_history(blank, [located(folder, m) for m in messages] if folder else messages)


def has_documents(prompt: Prompt) -> bool:
    """Whether the prompt ends in a question for which documents have to be read."""
    last = prompt.messages[-1] if prompt.messages else None
    return bool(last and last.role == "user" and (last.documents or prompt.documents))


def _with_history(blank: Prompt, branch: Sequence[Message]) -> Prompt:
    """Show each question as it was given, which its reply records. The last keeps its documents.

    A reply that never got to an answer counts only for that record.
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
            readings = branch[index + 1].readings
            places = [place for reading in readings for place in reading.pictures]
            documents = (each for earlier in branch[: index + 1] for each in earlier.documents)
            pictures = load_pictures(places, documents) if places and index >= covered else ()
            message = as_given(message, readings, pictures)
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
    """Count the messages that the newest summary stands for."""
    return max((n + 1 for n, message in enumerate(branch) if message.summary), default=0)


def identity(document: DocumentPart) -> DocumentPart:
    """Return a key that is the same for one file, however it is to be read."""
    return replace(document, read="whole", readable=False)


def _with_summary(system: str, summary: str) -> str:
    """Put a summary in the system prompt, where it never drops out and no template minds it."""
    return f"{system}\n\n{_SUMMARY}\n{summary}".lstrip("\n") if summary else system
