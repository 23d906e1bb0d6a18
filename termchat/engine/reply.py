"""Turns sampled tokens into the text of a reply."""

import codecs

import numpy as np

from termchat.core.protocol import TokenGenerated, TokenProbability
from termchat.core.sampling import Sampling
from termchat.core.thinking import MARKERS, ThinkingSplitter
from termchat.engine.context import Logits
from termchat.engine.stops import StopFilter
from termchat.engine.vocabulary import Vocabulary

_MARKER_TEXT = "\n".join(MARKERS)
_GROUPS = 256


class TokenReader:
    """Reads tokens as text. A character that is split across tokens comes with the last of them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def text(self, token: int) -> str:
        vocabulary = self._vocabulary
        if token in vocabulary.control and vocabulary.text(token) not in _MARKER_TEXT:
            return ""
        return self._decoder.decode(vocabulary.piece(token))

    def probability(self, token: int, text: str, logits: Logits, top: int) -> TokenProbability:
        best = _largest(logits, top)
        weights = logits - logits[best[0]]
        np.exp(weights, out=weights)
        total = float(weights.sum())
        others = zip(
            map(self._vocabulary.text, best), (float(weights[i]) / total for i in best), strict=True
        )
        return TokenProbability(text, float(weights[token]) / total, tuple(others))


class ReplyWriter:
    """Splits off the thinking, and watches the answer for stop sequences."""

    def __init__(self, request: int, vocabulary: Vocabulary, splitter: ThinkingSplitter) -> None:
        self._request = request
        self._reader = TokenReader(vocabulary)
        self._splitter = splitter
        self._stops = StopFilter()

    @property
    def stopped(self) -> bool:
        return self._stops.stopped

    def write(self, token: int, logits: Logits, sampling: Sampling) -> TokenGenerated:
        text = self._reader.text(token)
        top = sampling.n_probs
        probability = self._reader.probability(token, text, logits, top) if top else None
        thinking, answer = self._splitter.feed(text)
        answer = self._stops.feed(answer, sampling.stop)
        return TokenGenerated(self._request, answer, thinking, probability)

    def flush(self, sampling: Sampling) -> TokenGenerated:
        """What was held back in case it became a marker."""
        thinking, answer = self._splitter.flush()
        answer = self._stops.feed(answer, sampling.stop) + self._stops.flush()
        return TokenGenerated(self._request, answer, thinking)


def _largest(logits: Logits, count: int) -> list[int]:
    """The indices of the largest values, in order. Several times faster than `argpartition`."""
    floor = -np.inf
    if len(logits) >= _GROUPS >= count:
        # At least `count` values reach the count-th largest of the groups' maxima.
        whole = len(logits) - len(logits) % _GROUPS
        floor = np.sort(logits[:whole].reshape(-1, _GROUPS).max(axis=0))[-count]
    above = np.flatnonzero(~(logits < floor))
    return [int(index) for index in above[np.argsort(-logits[above], kind="stable")[:count]]]
