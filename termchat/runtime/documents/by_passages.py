"""Chooses, from what a search has found, the passages that a question is given."""

from collections.abc import Sequence
from dataclasses import replace

from termchat.core.message import DocumentPart, Message, reading_of
from termchat.core.passages import Passage, ReadingPart
from termchat.core.protocol import ModelInfo
from termchat.media.layout import fenced
from termchat.retrieval.contents import PASSAGE_BYTES
from termchat.retrieval.corpus import Extent
from termchat.retrieval.ranking import Budget, Ranked, passages_of, select
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.search.searcher import SearchResult
from termchat.runtime.tasks import in_thread
from termchat.tables.grids import header_above, is_table

_INTRODUCTION = 40
_MOST_WITHDRAWN = 2
_OFF_THE_CPU = 3
"""How many times as many passages a GPU or a remote gets, whose prefill is quick."""


def passage_budget(info: ModelInfo, room: int, *, by_meaning: bool) -> Budget:
    scale = 1 if info.device == "CPU" else _OFF_THE_CPU
    return Budget.of(room - _INTRODUCTION, scale, by_meaning=by_meaning)


async def read_by_passages(
    documents: Sequence[DocumentPart],
    found: SearchResult,
    sizer: DocumentSizer,
    room: int,
    seen: Sequence[Message],
) -> ReadingPart:
    """Choose the best for `room` tokens. Those in the `seen` messages are not given again."""
    corpus, hits = found.corpus, found.hits
    blocks = await in_thread(lambda: [_block(corpus.extent(hit.passage)) for hit in hits])
    costs = await sizer.texts(blocks) if blocks else []
    budget = passage_budget(sizer.info, room, by_meaning=found.by_meaning)
    chosen = select(corpus, hits, costs, budget)
    visible = [
        passage
        for message in seen
        for reading in message.readings
        if message.role == "user" and reading.mode == "passages"
        for passage in reading.passages
    ]
    holders = {hit: _holder(corpus.extent(hit.passage), visible) for hit in chosen}
    new = await in_thread(passages_of, corpus, [hit for hit in chosen if not holders[hit]])
    in_view = tuple(dict.fromkeys(filter(None, holders.values())))
    return reading_of(documents, "passages", tuple(new), in_view, len(chosen), len(corpus))


def without_tables(found: SearchResult) -> SearchResult:
    """Drop the hits in tables, whose rows would only distract from a query's result."""
    hits = [hit for hit in found.hits if not is_table(found.corpus.extent(hit.passage).section)]
    return replace(found, hits=hits)


def with_successors(found: SearchResult, withdrawn: Sequence[Passage]) -> SearchResult:
    """Rank, after the best hit, what now stands in the place of passages that an edit withdrew.

    A follow-up such as "Are you sure?" would not find it, and the model would repeat its answer.
    """
    corpus, successors = found.corpus, []
    for old in withdrawn[:_MOST_WITHDRAWN]:
        words = set(old.text.split())
        texts = {n: corpus.extent(n).text for n in corpus.of_file(old.name).tolist()}
        shared = {n: len(words.intersection(text.split())) for n, text in texts.items()}
        nearest = sorted(texts, key=lambda n: -shared[n])[: 1 + len(old.text) // PASSAGE_BYTES]
        successors += sorted(nearest, key=lambda n: texts[n] in old.text)[:1]
    score = found.hits[0].score if found.hits else 1
    hits = [*found.hits[:1], *(Ranked(n, score) for n in successors), *found.hits[1:]]
    return replace(found, hits=list({hit.passage: hit for hit in hits}.values()))


def _block(extent: Extent) -> str:
    """Lay out a passage with a stand-in for its line numbers, which take long to count."""
    section = extent.section
    where = section.where + (", lines 1000-1000" if section.first_line else "")
    label = Passage(section.name, where, "").label
    return fenced(f"[10] {label}", header_above(section, extent.start) + extent.text)


def _holder(extent: Extent, given: Sequence[Passage]) -> Passage | None:
    return next((p for p in given if p.name == extent.section.name and extent.text in p.text), None)
