"""Follows each document of a branch through its versions, of which a model sees only the newest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.media.layout import is_missing
from termchat.media.sections import sections_of


def with_refreshed(branch: Sequence[Message]) -> list[Message]:
    """Attach to each question the new versions that were taken up for its reply."""
    messages = list(branch)
    for index, reply in enumerate(branch):
        if reply.refreshed and index and (question := messages[index - 1]).role == "user":
            new = {document.origin: document for document in reply.refreshed}
            own = [
                replace(new.pop(file.origin), changes="", read=file.read)
                if isinstance(file, DocumentPart) and file.origin in new
                else file
                for file in question.attachments
            ]
            messages[index - 1] = question.revised(attachments=(*own, *new.values()))
    return messages


class DocumentVersions:
    """The documents of a branch that has been through `with_refreshed`."""

    def __init__(self, branch: Sequence[Message]) -> None:
        self._attached = [(n, each) for n, m in enumerate(branch) for each in m.documents]
        by_origin = {each.origin: each for _, each in self._attached if each.origin}
        # An older file has no origins, and its user can only attach the same name again.
        by_label = {each.label: each for each in by_origin.values()}
        newest: dict[str, DocumentPart] = {}
        self._current_from: dict[str, int] = {}
        """For each newest version, the number of the message since which it has been so."""
        self._outdated: set[str] = set()
        for index, each in self._attached:
            last = by_origin[each.origin] if each.origin else by_label.get(each.label, each)
            newest[last.id] = last
            if each.id == last.id:
                self._current_from.setdefault(last.id, index)
            else:
                self._current_from.pop(last.id, None)
                self._outdated.add(each.id)
        self.newest = tuple(newest.values())

    def current(self, index: int, documents: Iterable[DocumentPart]) -> list[DocumentPart]:
        """List those of a message's documents that have not changed since."""
        return [each for each in documents if self._current_from.get(each.id, math.inf) <= index]

    def current_at(self, index: int) -> list[DocumentPart]:
        return self.current(index, (each for n, each in self._attached if n <= index))

    def without_outdated(self, index: int, question: Message) -> Message:
        """Take out of a question, as it was given, all text that its documents no longer have."""
        if not self._outdated:
            return question
        files: list[Attachment] = [*question.images, *self.current(index, question.documents)]
        readings = [kept for each in question.readings if (kept := self._still_true(each))]
        text = question.text or ("" if files else ", ".join(d.name for d in question.documents))
        return question.revised(text=text, attachments=files, readings=readings)

    def _still_true(self, reading: ReadingPart) -> ReadingPart | None:
        """A query stays, since a follow-up builds on it."""
        if reading.mode == "query" or (reading.ids and self._outdated.isdisjoint(reading.ids)):
            return reading
        passages = tuple(filter(self._is_there, reading.passages))
        return replace(reading, passages=passages) if passages else None

    def _is_there(self, passage: Passage) -> bool:
        from termchat.retrieval.places import find_passage

        present = (document for document in self.newest if not is_missing(document))
        return any(find_passage(sections_of(document), passage) for document in present)
