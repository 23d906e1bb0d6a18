"""Turns sampled tokens into the text and the calls of a reply."""

import codecs
import json

import numpy as np

from termchat.core.message import ToolCallPart
from termchat.core.prompt import Prompt
from termchat.core.protocol import TokenGenerated, TokenProbability, ToolCalled
from termchat.core.sampling import Sampling
from termchat.core.text import valid_unicode
from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import MARKERS
from termchat.core.tools import ToolNames, new_call_id
from termchat.engine.calls.parser import CallParser
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.logits import Logits, largest, softmax_at
from termchat.engine.prompting import TokenizedPrompt
from termchat.engine.stops import StopFilter
from termchat.engine.vocabulary import Vocabulary

Output = TokenGenerated | ToolCalled
_MARKER_TEXT = "\n".join(MARKERS)


class Detokenizer:
    """Reads tokens as text. A character that is split across tokens comes with the last of them."""

    def __init__(self, vocabulary: Vocabulary, markup: str = "") -> None:
        self._vocabulary, self._read = vocabulary, _MARKER_TEXT + markup
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scratch = np.empty(vocabulary.size, np.float32)

    def hides(self, token: int) -> bool:
        """A control token is text only as part of a marker of thinking, or of the `markup`."""
        return token in self._vocabulary.control and self._vocabulary.text(token) not in self._read

    def text(self, token: int) -> str:
        return "" if self.hides(token) else self._decoder.decode(self._vocabulary.piece(token))

    @property
    def mid_character(self) -> bool:
        return bool(self._decoder.getstate()[0])

    def probability(self, token: int, text: str, logits: Logits, top: int) -> TokenProbability:
        best = largest(logits, top).tolist()
        *others, own = softmax_at(logits, [*best, token], self._scratch)
        named = zip(map(self._vocabulary.text, best), others, strict=True)
        return TokenProbability(text, own, tuple(named))


class OutputParser:
    """Splits off the thinking and the calls, and watches the answer for stop sequences."""

    def __init__(
        self,
        request: int,
        vocabulary: Vocabulary,
        prompt: Prompt,
        built: TokenizedPrompt,
        bound: bool,
    ) -> None:
        self._request, self._vocabulary, offer = request, vocabulary, built.offer
        self._reader = Detokenizer(vocabulary, offer.dialect.markup if offer else "")
        self._names = offer.names if offer else ToolNames(())
        self._stops = StopFilter()
        splitter = ThinkingSplitter(
            built.dialect, thinking=built.thinking, answering=built.answering
        )
        if built.thinking and prompt.messages[-1].thinking:
            splitter.resume_thinking()
        self.calls = CallParser(splitter)
        if offer:
            atomic = () if bound else offer.atomic
            self.calls = CallParser(
                splitter, offer.dialect, offer.schemas, atomic=atomic, leading=bound
            )

    @property
    def stopped(self) -> bool:
        return self._stops.stopped

    @property
    def mid_character(self) -> bool:
        return self._reader.mid_character

    @property
    def hidden(self) -> frozenset[int]:
        """The tokens that it reads as no text at all."""
        return frozenset(filter(self._reader.hides, self._vocabulary.control))

    def write(self, token: int, logits: Logits | None, sampling: Sampling) -> list[Output]:
        """A token that was forced has no logits."""
        text, top, probability = self._reader.text(token), sampling.n_probs, None
        if top and logits is not None:
            probability = self._reader.probability(token, text, logits, top)
        parsed = self.calls.feed(text)
        # A stop sequence would cut JSON short, and a reply that ends in `stop` has to be valid.
        answer = self._stops.feed(parsed.text, () if sampling.schema else sampling.stop)
        event = TokenGenerated(self._request, answer, parsed.thinking, probability)
        return [event, *map(self._called, parsed.calls)]

    def flush(self, sampling: Sampling) -> TokenGenerated:
        """What was held back in case it became a marker."""
        parsed = self.calls.flush()
        answer = self._stops.feed(parsed.text, sampling.stop) + self._stops.flush()
        return TokenGenerated(self._request, answer, parsed.thinking)

    def _called(self, call: WrittenCall) -> ToolCalled:
        arguments = valid_unicode(json.dumps(call.arguments, ensure_ascii=False))
        part = ToolCallPart(new_call_id(), self._names.real(call.name), arguments)
        return ToolCalled(self._request, part)
