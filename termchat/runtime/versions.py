"""Follows each document of a branch through its versions, of which a model sees only the newest."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.media.packs import changed_files

_STALE_RESULT = "Its result is out of date, since the table has changed."


def with_refreshed(branch: Sequence[Message]) -> list[Message]:
    """Move the new versions that were taken up for each reply into its question."""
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
            messages[index] = replace(reply, refreshed=())
    return messages


class DocumentVersions:
    """Knows which of a branch's documents are current. `branch` is that after `with_refreshed`."""

    def __init__(self, branch: Sequence[Message]) -> None:
        self.branch = with_refreshed(branch)
        self._attached = [(n, each) for n, m in enumerate(self.branch) for each in m.documents]
        last_versions = _last_versions([each for _, each in self._attached])
        newest: dict[str, DocumentPart] = {}
        self._current_from: dict[str, int] = {}
        """For each newest version, the number of the message since which it has been so."""
        self._outdated: dict[str, tuple[DocumentPart, DocumentPart]] = {}
        """Each outdated version, with the newest."""
        self._pinned: set[str] = set()
        for (index, each), last in zip(self._attached, last_versions, strict=True):
            newest[last.id] = last
            if each.id == last.id:
                self._current_from.setdefault(last.id, index)
            else:
                self._current_from.pop(last.id, None)
                self._outdated[each.id] = each, last
                self._pinned |= {last.id} if self.branch[index].pinned else set()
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
        documents = self.current(index, question.documents)
        files: list[Attachment] = [*question.images, *documents]
        return question.revised(
            text=question.text or ("" if files else ", ".join(d.name for d in question.documents)),
            attachments=files,
            readings=[kept for each in question.readings if (kept := self._still_true(each))],
            pinned=question.pinned or any(each.id in self._pinned for each in documents),
        )

    def origins(self, reading: ReadingPart) -> frozenset[str]:
        return frozenset(each.origin for _, each in self._attached if each.id in reading.ids)

    def withdrawn(self, reading: ReadingPart) -> list[Passage]:
        """List the passages that a question relied on, and whose files have changed since."""
        used = replace(reading, passages=(*reading.passages, *reading.in_view))
        kept = self._still_true(used)
        return [each for each in used.passages if not (kept and each in kept.passages)]

    def _still_true(self, reading: ReadingPart) -> ReadingPart | None:
        """Keep the passages of files that have not changed. A follow-up builds on an old query."""
        versions = [
            (old, new)
            for old, new in self._outdated.values()
            if (old.id in reading.ids if reading.ids else old.name in reading.documents)
        ]
        if not versions:
            return reading
        if reading.query:
            stale = replace(reading.passages[0], text=f"{reading.query}\n\n{_STALE_RESULT}")
            return replace(reading, passages=(stale,))
        with suppress(TermchatError):  # a copy that is missing cannot vouch for its passages
            changed = {name for old, new in versions for name in _changed_names(old, new)}
            passages = tuple(each for each in reading.passages if each.name not in changed)
            if passages and reading.mode == "passages":
                return replace(reading, passages=passages)
        return None


def _last_versions(documents: Sequence[DocumentPart]) -> list[DocumentPart]:
    """Give each document's last version: the last of its origin, or whatever has replaced that."""
    lines: dict[str, int] = {}  # by origin and by id, the number of the first of its versions
    numbers = []
    for number, each in enumerate(documents):
        line = lines.get(each.replaces, lines.get(each.origin or each.id, number))
        lines[each.origin or each.id] = lines[each.id] = line
        numbers.append(line)
    last = dict(zip(numbers, documents, strict=True))
    return [last[line] for line in numbers]


def _changed_names(old: DocumentPart, new: DocumentPart) -> Iterable[str]:
    return changed_files(old, new) if old.files and new.files else [old.name]
