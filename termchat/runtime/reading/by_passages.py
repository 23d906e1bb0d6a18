"""Searches documents for the passages that a question is given."""

from collections.abc import Sequence
from functools import partial

from termchat.core.message import DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.core.protocol import ModelInfo
from termchat.media.layout import fenced
from termchat.media.sections import sections_of
from termchat.retrieval.ranking import Budget, Ranked, passages_of, rank, select
from termchat.runtime.events import WorkProgress
from termchat.runtime.model_task import ModelTask
from termchat.runtime.reading.sizes import DocumentSizer

_INTRODUCTION = 40
_OPENING = 16
_OFF_THE_CPU = 3
"""Times as many passages, where reading them costs little time."""


def passage_budget(info: ModelInfo, room: int, documents: int) -> Budget:
    return Budget.of(room - _INTRODUCTION, documents, 1 if info.device == "CPU" else _OFF_THE_CPU)


class PassageSearch:
    """Indexes some documents and ranks their passages. It waits, so only a task makes one."""

    def __init__(
        self,
        task: ModelTask,
        documents: Sequence[DocumentPart],
        question: str,
        earlier: str,
        owner: str,
    ) -> None:
        def report(name: str, fraction: float) -> None:
            task.report(WorkProgress("index", f"indexing {name}", fraction))

        self._task, self._documents, cache = task, documents, task.model.retrieval
        self._indexes = [
            cache.index(sections_of(document), owner, partial(report, document.name))
            for document in documents
        ]
        self.hits = rank(self._indexes, question, earlier, task.check)

    def reading(self, sizer: DocumentSizer, room: int, seen: Sequence[Message]) -> ReadingPart:
        """The best in `room` tokens. Those that the `seen` messages have are not given again."""
        indexes, hits = self._indexes, self.hits or self._opening()
        passages = [self._unplaced(hit) for hit in hits]
        costs = sizer.texts([fenced(f"[10] {each.label}", each.text) for each in passages])
        budget = passage_budget(self._task.info, room, sum(map(sizer.whole, self._documents)))
        chosen = select(indexes, hits, costs, budget)
        visible = [
            passage
            for message in seen
            for reading in message.readings
            if message.role == "user" and reading.mode == "passages"
            for passage in reading.passages
        ]
        holders = {hit: _holder(self._unplaced(hit), visible) for hit in chosen}
        return ReadingPart(
            "passages",
            tuple(dict.fromkeys(document.name for document in self._documents)),
            tuple(passages_of(indexes, [hit for hit in chosen if not holders[hit]])),
            tuple(dict.fromkeys(filter(None, holders.values()))),
            read=len(chosen),
            total=sum(len(index.extents) for index in indexes),
        )

    def _opening(self) -> list[Ranked]:
        """Where nothing matches, a document's start says most about it."""
        return [
            Ranked(document, passage, 1)
            for passage in range(_OPENING)
            for document, index in enumerate(self._indexes)
            if passage < len(index.extents)
        ]

    def _unplaced(self, hit: Ranked) -> Passage:
        """With a stand-in for its lines, which take long to count."""
        index = self._indexes[hit.document]
        extent = index.extents[hit.passage]
        section = index.sections[extent.section]
        where = section.where + (", lines 1000-1000" if section.first_line else "")
        return Passage(section.name, where, index.text(extent))


def _holder(passage: Passage, given: Sequence[Passage]) -> Passage | None:
    return next((p for p in given if p.name == passage.name and passage.text in p.text), None)
