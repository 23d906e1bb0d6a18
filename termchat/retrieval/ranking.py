"""Ranks the passages of several documents against a question, and selects the best that fit."""

import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from termchat.core.passages import Passage
from termchat.retrieval.index import PassageIndex
from termchat.retrieval.places import passage_at
from termchat.retrieval.question import is_function_word, question_words
from termchat.retrieval.terms import Word, as_title

_MOST_HITS = 48
_MOST_WORDS = 96
# The weights of a question's terms. A plain word weighs 1, half of it for its runs of letters.
_IDENTIFIER, _PIECE, _PAIR, _TITLE, _FUNCTION_WORD = 1.5, 0.4, 0.3, 0.4, 0.2
# The share of a term's weight that reaches the next passage, within a paragraph or beyond it.
_SAME_PARAGRAPH, _NEXT_PARAGRAPH = 0.5, 0.2
_BACKWARDS = 0.6  # a subject is named before it is discussed
_EARLIER_TOPIC = 0.15
_CONTENTS, _LEADER = 0.2, re.compile(r"(?m)(?:\. ?){6} *\d+$")
_GRAMS_FOR_A_MATCH = 0.6
_Scores = dict[tuple[int, int], float]
_USUAL_TOKENS = 1100
_USUAL_CHARACTERS = 4400
_SHARE_OF_DOCUMENTS = 6
# As shares of the best score. A weak hit is never taken, and a strong one may use `Budget.most`.
_WEAK, _STRONG = 0.15, 0.35


class Ranked(NamedTuple):
    """A passage's score, with the number of its document and its own number in that."""

    document: int
    passage: int
    score: float


def rank(
    indexes: Sequence[PassageIndex],
    question: str,
    earlier: str = "",
    check: Callable[[], object] = lambda: None,
) -> list[Ranked]:
    """Rank the passages, best first. None is returned if no word of the topic occurs.

    A follow-up may name its subject only in what was said `earlier`. So that raises the passages
    which suit both, and stands in for a question that matches nothing by itself. `check` may raise,
    to stop the work.
    """
    scores, before = (_scores(indexes, text, check) for text in (question, earlier))
    if scores and before:
        best, best_before = max(scores.values()), max(before.values())
        for place, score in before.items():
            scores[place] += (scores[place] + best * _EARLIER_TOPIC) * score / best_before
    top = heapq.nlargest(_MOST_HITS, (scores or before).items(), key=lambda item: item[1])
    hits = (
        Ranked(*place, score * _contents_penalty(indexes[place[0]], place[1]))
        for place, score in top
    )
    return sorted(hits, key=lambda hit: -hit.score)


def _contents_penalty(index: PassageIndex, passage: int) -> float:
    """Mark down a table of contents, which matches nearly every question and answers none."""
    return _CONTENTS if len(_LEADER.findall(index.text(index.extents[passage]))) > 1 else 1


def _scores(indexes: Sequence[PassageIndex], text: str, check: Callable[[], object]) -> _Scores:
    words = question_words(text)
    if len(words) > _MOST_WORDS:  # the rest is pasted text; the request stands at one of its ends
        words = words[: _MOST_WORDS // 2] + words[-_MOST_WORDS // 2 :]
    total = sum(len(index.extents) for index in indexes)
    scores: _Scores = defaultdict(float)
    holders: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for phrase, weight in _weights(words).items():
        check()
        counts = [index.count(phrase) for index in indexes]
        rarity = math.log(1 + (total - sum(counts) + 0.5) / (sum(counts) + 0.5))
        for document, (index, count) in enumerate(zip(indexes, counts, strict=True)):
            hits = index.hits(phrase, count)
            holders[phrase] += [(document, passage) for passage, _ in hits]
            for passage, strength in _with_neighbours(index, hits).items():
                scores[document, passage] += weight * rarity * strength
    return scores if any(_occurs(word, holders) for word in words) else {}


def _weights(words: Sequence[Word]) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for word in dict.fromkeys(words):
        if is_function_word(word):
            weights[word.term] += _FUNCTION_WORD
            continue
        weights[word.term] += _IDENTIFIER if word.pieces else 0.5 if word.grams else 1
        weights[as_title(word)] += _IDENTIFIER if word.pieces else _TITLE
        for piece in word.pieces:
            weights[piece] += _PIECE
        for gram in word.grams:
            weights[gram] += 0.5 / math.sqrt(len(word.grams))
    for first, second in pairwise(words):
        if not (is_function_word(first) or is_function_word(second)):
            weights[f"{first.term} {second.term}"] = _PAIR
    return weights


def _with_neighbours(index: PassageIndex, hits: list[tuple[int, float]]) -> dict[int, float]:
    """Spread a hit's strength to nearby passages, where the answer to its subject often stands."""
    strengths = dict(hits)
    for passage, strength in hits:
        for step in (-1, 1):
            share = strength * (_BACKWARDS if step < 0 else 1)
            for near in (passage + step, passage + 2 * step):
                if (gap := index.gap_after(min(near, near - step))) is None:
                    break
                share *= _NEXT_PARAGRAPH if gap.count("\n") > 1 else _SAME_PARAGRAPH
                strengths[near] = max(share, strengths.get(near, 0))
    return strengths


def _occurs(word: Word, holders: dict[str, list[tuple[int, int]]]) -> bool:
    """Tell whether a word occurs as it is, or with most of its runs of letters in one passage."""
    if is_function_word(word):
        return False
    if any(holders[term] for term in (word.term, *word.pieces)):
        return True
    together = Counter(place for gram in word.grams for place in holders[gram])
    return max(together.values(), default=0) > (len(word.grams) - 1) * _GRAMS_FOR_A_MATCH


class Budget(NamedTuple):
    """How much of the documents one question may be given."""

    usual: int
    """Tokens for any passage that matches."""
    most: int
    """Tokens for strong matches, in a script where `usual` holds little text."""
    characters: int
    """The most text. Strong matches may use `most` until half of this is reached."""

    @classmethod
    def of(cls, room: int, documents: int, scale: int = 1) -> "Budget":
        """Set a budget from the tokens that the context has free and that the whole documents take.

        The usual budget leaves room for a second question's passages beside the first one's.
        """
        usual = min(_USUAL_TOKENS * scale, room // 2)
        most = min(room, max(usual, documents // _SHARE_OF_DOCUMENTS))
        return cls(usual, most, _USUAL_CHARACTERS * scale)


def select(
    indexes: Sequence[PassageIndex], hits: Sequence[Ranked], costs: Sequence[int], budget: Budget
) -> list[Ranked]:
    """Select the best hits that fit the budget, given what each costs in tokens."""
    chosen: list[Ranked] = []
    tokens = characters = 0
    for hit, cost in zip(hits, costs, strict=True):
        if hit.score < hits[0].score * _WEAK:
            break
        extent = indexes[hit.document].extents[hit.passage]
        strong = hit.score >= hits[0].score * _STRONG and characters < budget.characters // 2
        within = tokens + cost <= (budget.most if strong else budget.usual)
        if within and (not chosen or characters < budget.characters):
            chosen.append(hit)
            tokens, characters = tokens + cost, characters + extent.stop - extent.start
    return chosen


def passages_of(indexes: Sequence[PassageIndex], hits: Sequence[Ranked]) -> list[Passage]:
    """Turn hits into passages, best first, joining those that follow one another."""
    runs = sorted(_runs(indexes, hits), key=lambda run: -max(hit.score for hit in run))
    passages = []
    for run in runs:
        index = indexes[run[0].document]
        first, last = index.extents[run[0].passage], index.extents[run[-1].passage]
        passages.append(passage_at(index.sections[first.section], first.start, last.stop))
    return passages


def _runs(indexes: Sequence[PassageIndex], hits: Sequence[Ranked]) -> Iterator[list[Ranked]]:
    run: list[Ranked] = []
    for hit in sorted(hits):
        follows = run and run[-1][:2] == (hit.document, hit.passage - 1)
        if run and not (follows and indexes[hit.document].gap_after(hit.passage - 1) is not None):
            yield run
            run = []
        run.append(hit)
    if run:
        yield run
