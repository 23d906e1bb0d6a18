"""Ranks passages by their meaning and their words together, and selects the best that fit."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from termchat.core.passages import Passage
from termchat.retrieval.contents import Scores
from termchat.retrieval.corpus import Corpus
from termchat.retrieval.places import passage_at

_MOST_HITS = 48
_CONTENTS, _LEADER = 0.2, re.compile(r"(?m)(?:\. ?){6} *\d+$")
_WEAK_BY_WORDS = 0.15
"""As a share of the best score."""
_WORDS_BESIDE_MEANING, _FAR_BEHIND = 1.5, 1.75
"""In standard deviations of the cosines."""
_ALWAYS_SENT = 2
_BYTES_BY_WORDS, _BYTES_BY_MEANING = 4700, 2700
_LABEL_BYTES = 60
_BYTES_PER_TOKEN = 4.5


class Ranked(NamedTuple):
    passage: int
    score: float


def rank_by_words(corpus: Corpus, words: Scores) -> list[Ranked]:
    """List the passages that are worth sending, best first."""
    hits = _best(corpus, words)
    return [hit for hit in hits if hit.score > hits[0].score * _WEAK_BY_WORDS]


def rank_by_meaning(corpus: Corpus, words: Scores, cosines: Scores) -> list[Ranked]:
    """List those that are worth sending by their cosines, which may be NaN, and their words.

    Each model has its own range of cosines, so they count by how far they stand out. Squaring the
    scores by words keeps weak matches from pushing out the right passage.
    """
    spread = max(float(np.nanstd(cosines)), 1e-6)
    standing = np.nan_to_num((cosines - np.nanmean(cosines)) / spread)
    scores = standing + _WORDS_BESIDE_MEANING * words**2
    first, *others = _best(corpus, scores)
    # The best by words comes second: it may have the very name or number that was asked for.
    exact = {hit.passage for hit in rank_by_words(corpus, words)[:1]} - {first.passage}
    hits = [first, *(Ranked(passage, float(scores[passage])) for passage in exact)]
    hits += [hit for hit in others if hit.passage not in exact]
    least = first.score - _FAR_BEHIND
    return [hit for place, hit in enumerate(hits) if place < _ALWAYS_SENT or hit.score > least]


def _best(corpus: Corpus, scores: Scores) -> list[Ranked]:
    best = np.argsort(-scores, kind="stable")[:_MOST_HITS].tolist()
    hits = (Ranked(n, float(scores[n]) * _contents_penalty(corpus, n)) for n in best)
    return sorted(hits, key=lambda hit: -hit.score)


def likeliest_first(corpus: Corpus, words: Scores | None = None) -> list[int]:
    """Order all passages: the best by `words`, then each file's first, its second, and so on."""
    words = np.zeros(len(corpus), np.float32) if words is None else words
    places = corpus.positions.copy()
    best = np.argsort(-words, kind="stable")[:_MOST_HITS]
    places[best[words[best] > 0]] = -1
    order: list[int] = np.lexsort((-words, places)).tolist()
    return order


def opening(corpus: Corpus) -> list[Ranked]:
    """Give the starts of the files, which say most about them as a whole."""
    return [Ranked(passage, 1) for passage in likeliest_first(corpus)[:_MOST_HITS]]


def _contents_penalty(corpus: Corpus, passage: int) -> float:
    """Mark down a table of contents, which matches nearly every question and answers none."""
    return _CONTENTS if len(_LEADER.findall(corpus.extent(passage).text)) > 1 else 1


class Budget(NamedTuple):
    """How much of the documents one question may be given."""

    room: int
    """The tokens that the context has free."""
    size: int
    """The bytes of text. Unlike tokens, those hold about as much in every script."""

    @classmethod
    def of(cls, room: int, scale: int = 1, *, by_meaning: bool) -> "Budget":
        return cls(room, scale * (_BYTES_BY_MEANING if by_meaning else _BYTES_BY_WORDS))

    @property
    def usual_tokens(self) -> int:
        return min(self.room // 2, int(self.size / _BYTES_PER_TOKEN))


def select(
    corpus: Corpus, hits: Sequence[Ranked], costs: Sequence[int], budget: Budget
) -> list[Ranked]:
    """Select the best hits that fit, given their tokens. Half the room stays for a follow-up."""
    chosen: dict[tuple[str, str], Ranked] = {}
    tokens = size = 0
    for hit, cost in zip(hits, costs, strict=True):
        extent = corpus.extent(hit.passage)
        key, length = (extent.section.name, extent.text), len(extent.text.encode()) + _LABEL_BYTES
        room = budget.room if len(chosen) < _ALWAYS_SENT else budget.room // 2
        if tokens + cost <= room and size + length <= budget.size and key not in chosen:
            chosen[key], tokens, size = hit, tokens + cost, size + length
    return list(chosen.values())


def passages_of(corpus: Corpus, hits: Sequence[Ranked]) -> list[Passage]:
    """Turn hits into passages, best first, joining those that follow one another."""
    runs = sorted(_runs(corpus, hits), key=lambda run: -max(hit.score for hit in run))
    ends = ((corpus.extent(run[0].passage), corpus.extent(run[-1].passage)) for run in runs)
    return [passage_at(first.section, first.start, last.stop) for first, last in ends]


def _runs(corpus: Corpus, hits: Sequence[Ranked]) -> Iterator[list[Ranked]]:
    run: list[Ranked] = []
    for hit in sorted(hits):
        if run and not (run[-1].passage == hit.passage - 1 and corpus.continues[hit.passage]):
            yield run
            run = []
        run.append(hit)
    if run:
        yield run
