"""Works out what a model sees of a branch: each question as it was given, after any summary."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from termchat.core.calls import with_every_result
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt, pinned_among
from termchat.media.layout import is_missing
from termchat.media.pictures import load_pictures
from termchat.runtime.versions import DocumentVersions, with_refreshed
from termchat.store.sessions.attachments import located

_SUMMARY = "A summary of the earlier part of this conversation:"


def as_given(
    question: Message, readings: Sequence[ReadingPart], pictures: Sequence[Attachment] = ()
) -> Message:
    """Keep a question's documents that were read whole, with passages or notes for the others."""
    if not (readings or question.documents):
        return question
    modes = {key: each.mode for each in readings[::-1] for key in (*each.documents, *each.ids)}

    def is_shown(file: Attachment) -> bool:
        if not isinstance(file, DocumentPart):
            return True
        if mode := modes.get(file.id) or modes.get(file.name):  # older files have no ids
            return mode == "whole"
        return file.read == "whole" or is_missing(file)

    return question.revised(
        attachments=(*filter(is_shown, question.attachments), *pictures),
        readings=[reading for reading in readings if reading.passages or reading.found_nothing],
        refreshed=tuple(document for document in question.documents if document.taken_up),
    )


def prompt_from(
    blank: Prompt, branch: Sequence[Message], folder: Path | None, continued: int = 0
) -> Prompt:
    """Fill a prompt that has only its settings. This looks at every message and file.

    An empty reply at the branch's end is left out, unless it is being `continued` in its thinking.
    """
    branch = with_refreshed(branch)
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
    searchable: dict[str, DocumentPart] = {}
    searches: list[ReadingPart] = []
    versions, replaced = DocumentVersions(branch), 0
    for index, message in enumerate(branch):
        last = index == len(branch) - 1
        if message.role == "user" and not last:
            readings = branch[index + 1].readings
            searches += (reading for reading in readings if reading.mode == "passages")
            if readings or message.documents:
                message = _with_reread(message, readings, searchable)
                for document in versions.current(index, message.documents):
                    searchable.pop(document.id, None)
                    if document.read != "whole" or index < covered:
                        searchable[document.id] = document
                places = [place for reading in readings for place in reading.pictures]
                shown = places and index >= covered
                pictures = load_pictures(places, versions.current_at(index)) if shown else ()
                message = versions.without_outdated(index, as_given(message, readings, pictures))
        if message.role != "assistant" or message.text or message.tool_calls or last:
            seen.append(message)
            replaced += index < covered
    return replace(
        blank,
        messages=(*pinned_among(seen[:replaced]), *seen[replaced:]),
        system=_with_summary(blank.system, branch[covered - 1].summary if covered else ""),
        documents=tuple(searchable.values()),
        attached=versions.newest,
        searched=versions.origins(searches[-1]) if searches else frozenset(),
        withdrawn=tuple(versions.withdrawn(searches[-1])) if searches else (),
    )


def summarised(branch: Sequence[Message]) -> int:
    """Count the messages that the newest summary stands for."""
    return max((n + 1 for n, message in enumerate(branch) if message.summary), default=0)


def _with_reread(
    question: Message, readings: Sequence[ReadingPart], earlier: Mapping[str, DocumentPart]
) -> Message:
    """Add to a question the documents of earlier ones that were read whole for it."""
    own = {document.id for document in question.documents}
    whole = (key for each in readings if each.mode == "whole" for key in each.ids)
    again = [earlier[key] for key in whole if key in earlier and key not in own]
    return question.revised(attachments=(*question.attachments, *again)) if again else question


def _with_summary(system: str, summary: str) -> str:
    """Put a summary in the system prompt, where it never drops out and no template minds it."""
    return f"{system}\n\n{_SUMMARY}\n{summary}".lstrip("\n") if summary else system
