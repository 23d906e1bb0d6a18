"""Scores passages by the words that they share with a question, with BM25."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from termchat.retrieval.contents import Integers, Scores
from termchat.retrieval.corpus import Corpus
from termchat.retrieval.terms import Word, as_title, words_of

_MOST_WORDS, _BARE_FOLLOW_UP = 96, 5
_SATURATION, _LENGTH_PENALTY = 1.2, 0.75  # BM25's k1 and b
# The weights of a question's terms. A plain word weighs 1, half of it for its runs of letters.
_IDENTIFIER, _PIECE, _PAIR, _TITLE = 1.5, 0.4, 0.3, 0.4
# The share of a term's weight that reaches the next passage, within a paragraph or beyond it.
_SAME_PARAGRAPH, _NEXT_PARAGRAPH = 0.5, 0.2
_BACKWARDS = 0.6  # a subject is named before it is discussed
_EARLIER_TOPIC, _TOPIC_LEANT_ON = 0.15, 0.6
_GRAMS_FOR_A_MATCH = 0.6
_SHORT_WORD, _LONG_WORD = 3, 9


class WordScores(NamedTuple):
    scores: Scores
    """For each passage, the best with 1."""
    coverage: float
    """The share of the question's telling words that occur anywhere, by their letters."""


def word_scores(
    corpus: Corpus, question: str, earlier: str, check: Callable[[], object]
) -> WordScores:
    """Score every passage. `check` may raise, to stop the work.

    A follow-up may name its subject only in what was said `earlier`. So that raises the passages
    which suit both, and stands in for a question that is too short to name any.
    """
    (scores, coverage), before = (_scores(corpus, text, check) for text in (question, earlier))
    scores = _scaled(scores * bool(coverage))
    topic = _EARLIER_TOPIC
    if leans_on_earlier(question):
        coverage, topic = max(coverage, before.coverage), _TOPIC_LEANT_ON
    scores += (scores + topic) * _scaled(before.scores)
    return WordScores(_scaled(scores), coverage)


def leans_on_earlier(question: str) -> bool:
    """Tell whether a question is so short that it may not name its own subject."""
    return len(words_of(question)) <= _BARE_FOLLOW_UP


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max(initial=0) or 1)


def _scores(corpus: Corpus, text: str, check: Callable[[], object]) -> WordScores:
    words = words_of(text)
    if len(words) > _MOST_WORDS:  # the rest is pasted text; the request stands at one of its ends
        words = words[: _MOST_WORDS // 2] + words[-_MOST_WORDS // 2 :]
    scores, holders = np.zeros(len(corpus), np.float32), dict[str, Integers]()
    relative = corpus.lengths / corpus.lengths.mean()
    damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * relative)
    links = np.where(corpus.starts_paragraph, _NEXT_PARAGRAPH, _SAME_PARAGRAPH) * corpus.continues
    for phrase, weight in _weights(words).items():
        check()
        counts = corpus.frequencies(phrase)
        holders[phrase] = np.flatnonzero(counts)
        if held := len(holders[phrase]):
            rarity = math.log(1 + (len(corpus) - held + 0.5) / (held + 0.5))
            scores += weight * rarity * _with_neighbours(counts / (counts + damping), links[1:])
    telling = _telling(words, holders, len(corpus))
    letters = sum(len(word.term) for word in telling if _occurs(word, holders))
    return WordScores(scores, letters / (sum(len(word.term) for word in telling) or 1))


def _weights(words: Sequence[Word]) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for word in dict.fromkeys(words):
        weights[word.term] += _IDENTIFIER if word.pieces else 0.5 if word.grams else 1
        weights[as_title(word)] += _IDENTIFIER if word.pieces else _TITLE
        for piece in word.pieces:
            weights[piece] += _PIECE
        for gram in word.grams:
            weights[gram] += 0.5 / math.sqrt(len(word.grams))
    for first, second in pairwise(words):
        weights[f"{first.term} {second.term}"] = _PAIR
    return weights


def _with_neighbours(strengths: Scores, links: Scores) -> Scores:
    """Spread each hit to the two passages on either side, where its answer often stands."""
    forwards, backwards = strengths.copy(), strengths * _BACKWARDS
    for _ in range(2):
        forwards[1:] = np.maximum(forwards[1:], forwards[:-1] * links)
        backwards[:-1] = np.maximum(backwards[:-1], backwards[1:] * links)
    spread: Scores = np.maximum(forwards, backwards)
    return spread


def _telling(words: Sequence[Word], holders: dict[str, Integers], passages: int) -> list[Word]:
    """Leave out the words that only hold a question together. In any language, those are short."""
    longest = max((len(word.term) for word in words), default=0)

    def is_filler(term: str) -> bool:
        common = len(term) <= _SHORT_WORD and len(holders[term]) > 1 + passages // 3
        return term.isalpha() and (common or 2 * len(term) < min(longest, _LONG_WORD))

    return [word for word in words if not is_filler(word.term)]


def _occurs(word: Word, holders: dict[str, Integers]) -> bool:
    """Tell whether a word occurs as it is, or with most of its runs of letters in one passage."""
    if any(len(holders[term]) for term in (word.term, *word.pieces)):
        return True
    places = [holders[gram] for gram in word.grams]
    together = np.bincount(np.concatenate(places)).max(initial=0) if places else 0
    return bool(together > max(0, len(word.grams) - 1) * _GRAMS_FOR_A_MATCH)
