"""Turns sampled tokens into the text of a reply."""

import codecs

import numpy as np

from termchat.core.protocol import TokenGenerated, TokenProbability
from termchat.core.sampling import Sampling
from termchat.core.thinking import MARKERS, ThinkingSplitter
from termchat.engine.logits import Logits, largest, softmax_at
from termchat.engine.stops import StopFilter
from termchat.engine.vocabulary import Vocabulary

_MARKER_TEXT = "\n".join(MARKERS)


class Detokenizer:
    """Reads tokens as text. A character that is split across tokens comes with the last of them."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scratch = np.empty(vocabulary.size, np.float32)

    def text(self, token: int) -> str:
        vocabulary = self._vocabulary
        if token in vocabulary.control and vocabulary.text(token) not in _MARKER_TEXT:
            return ""
        return self._decoder.decode(vocabulary.piece(token))

    def probability(self, token: int, text: str, logits: Logits, top: int) -> TokenProbability:
        best = largest(logits, top).tolist()
        *others, own = softmax_at(logits, [*best, token], self._scratch)
        named = zip(map(self._vocabulary.text, best), others, strict=True)
        return TokenProbability(text, own, tuple(named))


class OutputParser:
    """Splits off the thinking, and watches the answer for stop sequences."""

    def __init__(self, request: int, vocabulary: Vocabulary, splitter: ThinkingSplitter) -> None:
        self._request = request
        self._reader = Detokenizer(vocabulary)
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
