"""Turns sampled tokens into the text and the calls of a reply."""

import codecs
import json
from collections.abc import Sequence

import numpy as np

from termchat.core.message import ToolCallPart
from termchat.core.prompt import Prompt
from termchat.core.protocol import TokenGenerated, TokenProbability, ToolCalled
from termchat.core.sampling import Sampling
from termchat.core.text import unfinished_marker, valid_unicode
from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import MARKERS
from termchat.core.tools import ToolNames, new_call_id
from termchat.engine.calls.parser import CallParser
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.native.logits import Logits, largest, softmax_at
from termchat.engine.native.vocabulary import Vocabulary
from termchat.engine.prompt.builder import TokenizedPrompt

Output = TokenGenerated | ToolCalled
_MARKER_TEXT = "\n".join(MARKERS)


class Detokenizer:
    """Turns tokens into text. A character that is split across tokens comes with the last one."""

    def __init__(self, vocabulary: Vocabulary, markup: str = "") -> None:
        self._vocabulary, self._markers = vocabulary, _MARKER_TEXT + markup
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._scratch = np.empty(vocabulary.size, np.float32)

    def hides(self, token: int) -> bool:
        """Whether a token gives no text: a control token that marks neither thinking nor a call."""
        return (
            token in self._vocabulary.control and self._vocabulary.text(token) not in self._markers
        )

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


class StopFilter:
    """Ends a stream of text at a stop sequence, without ever showing part of one."""

    def __init__(self) -> None:
        self.stopped = ""
        """The stop sequence that has been found, if any."""
        self._held = ""

    def feed(self, text: str, stops: Sequence[str]) -> str:
        """Add text, and return what is now safe to show."""
        text = self._held + text
        # The sequence that ends first wins, as it would if the text came a character at a time.
        found = [(at + len(stop), at) for stop in stops if (at := text.find(stop)) >= 0]
        if found:
            end, start = min(found)
            self.stopped, self._held = text[start:end], ""
            return text[:start]
        safe = len(text) - unfinished_marker(text, stops)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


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
        self._detokenizer = Detokenizer(vocabulary, offer.dialect.markup if offer else "")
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
    def stopped(self) -> str:
        return self._stops.stopped

    @property
    def mid_character(self) -> bool:
        return self._detokenizer.mid_character

    @property
    def hidden(self) -> frozenset[int]:
        """The tokens that give no text at all."""
        return frozenset(filter(self._detokenizer.hides, self._vocabulary.control))

    def write(self, token: int, logits: Logits | None, sampling: Sampling) -> list[Output]:
        """Return the events for one token. A forced token has no `logits`."""
        text, top, probability = self._detokenizer.text(token), sampling.n_probs, None
        if top and logits is not None:
            probability = self._detokenizer.probability(token, text, logits, top)
        parsed = self.calls.feed(text)
        # A stop sequence would cut JSON short, and a reply that ends in `stop` has to be valid.
        answer = self._stops.feed(parsed.text, () if sampling.schema else sampling.stop)
        event = TokenGenerated(self._request, answer, parsed.thinking, probability)
        return [event, *map(self._call_event, parsed.calls)]

    def flush(self, sampling: Sampling) -> TokenGenerated:
        """Return the text that was held back in case it became a marker."""
        parsed = self.calls.flush()
        answer = self._stops.feed(parsed.text, sampling.stop) + self._stops.flush()
        return TokenGenerated(self._request, answer, parsed.thinking)

    def _call_event(self, call: WrittenCall) -> ToolCalled:
        arguments = valid_unicode(json.dumps(call.arguments, ensure_ascii=False))
        part = ToolCallPart(new_call_id(), self._names.real(call.name), arguments)
        return ToolCalled(self._request, part)
