"""Searches documents for the passages that a question is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from termchat.core.message import DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.core.protocol import ModelInfo
from termchat.media.layout import fenced
from termchat.media.sections import sections_of
from termchat.retrieval.cache import RetrievalCache
from termchat.retrieval.index import PassageIndex
from termchat.retrieval.ranking import Budget, Ranked, passages_of, rank, select
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.events import OnProgress, WorkProgress
from termchat.runtime.tasks import Reporter, in_thread
from termchat.tables.grids import header_above, is_table

_INTRODUCTION = 40
_OPENING = 16
_OFF_THE_CPU = 3
"""How many times as many passages a GPU or a remote gets, whose prefill is quick."""


def passage_budget(info: ModelInfo, room: int, documents: int) -> Budget:
    return Budget.of(room - _INTRODUCTION, documents, 1 if info.device == "CPU" else _OFF_THE_CPU)


@dataclass(frozen=True)
class PassageSearch:
    """Some documents with their indexes, and their passages in the order of their rank."""

    documents: Sequence[DocumentPart]
    indexes: Sequence[PassageIndex]
    hits: Sequence[Ranked]

    @classmethod
    async def run(
        cls,
        cache: RetrievalCache,
        documents: Sequence[DocumentPart],
        question: str,
        earlier: str,
        owner: str,
        on_progress: OnProgress,
    ) -> Self:
        """`earlier` is text from the conversation, which helps to rank for a follow-up."""

        def index(document: DocumentPart) -> PassageIndex:
            progress = partial(WorkProgress, "index", f"indexing {document.name}")
            return cache.index(sections_of(document), owner, lambda done: report(progress(done)))

        with Reporter(on_progress) as report:
            indexes = [await in_thread(index, document) for document in documents]
            hits = await in_thread(rank, indexes, question, earlier, report.check)
        return cls(documents, indexes, hits)

    async def reading(
        self, sizer: DocumentSizer, room: int, seen: Sequence[Message]
    ) -> ReadingPart:
        """Choose the best for `room` tokens. Those in the `seen` messages are not given again."""
        indexes, hits = self.indexes, self.hits or self._opening()
        passages = [self._unplaced(hit) for hit in hits]
        headers = await in_thread(lambda: [self._header(hit) for hit in hits])
        blocks = zip(passages, headers, strict=True)
        costs = await sizer.texts([fenced(f"[10] {p.label}", top + p.text) for p, top in blocks])
        budget = passage_budget(sizer.info, room, await sizer.total(self.documents))
        chosen = select(indexes, hits, costs, budget)
        visible = [
            passage
            for message in seen
            for reading in message.readings
            if message.role == "user" and reading.mode == "passages"
            for passage in reading.passages
        ]
        holders = {hit: _holder(self._unplaced(hit), visible) for hit in chosen}
        new = await in_thread(passages_of, indexes, [hit for hit in chosen if not holders[hit]])
        return ReadingPart(
            "passages",
            tuple(dict.fromkeys(document.name for document in self.documents)),
            tuple(new),
            tuple(dict.fromkeys(filter(None, holders.values()))),
            read=len(chosen),
            total=sum(len(index.extents) for index in indexes),
        )

    def without_tables(self) -> Self:
        """Drop the hits in tables, whose rows would only distract from a query's result."""
        places = ((hit, self.indexes[hit.document]) for hit in self.hits)
        hits = [h for h, i in places if not is_table(i.sections[i.extents[h.passage].section])]
        return replace(self, hits=hits)

    def _header(self, hit: Ranked) -> str:
        index = self.indexes[hit.document]
        section, start, _ = index.extents[hit.passage]
        return header_above(index.sections[section], start)

    def _opening(self) -> list[Ranked]:
        """Where nothing matches, a document's start says most about it."""
        return [
            Ranked(document, passage, 1)
            for passage in range(_OPENING)
            for document, index in enumerate(self.indexes)
            if passage < len(index.extents)
        ]

    def _unplaced(self, hit: Ranked) -> Passage:
        """Return a hit's passage with a stand-in for its line numbers, which take long to count."""
        index = self.indexes[hit.document]
        extent = index.extents[hit.passage]
        section = index.sections[extent.section]
        where = section.where + (", lines 1000-1000" if section.first_line else "")
        return Passage(section.name, where, index.text(extent))


def _holder(passage: Passage, given: Sequence[Passage]) -> Passage | None:
    return next((p for p in given if p.name == passage.name and passage.text in p.text), None)
