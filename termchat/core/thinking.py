"""Separates a model's thinking from its answer while the text streams."""

from termchat.core.text import unfinished_marker
from termchat.core.thinking_dialects import DIALECTS, HARMONY, TAGS, ThinkingDialect

# gpt-oss writes a row of messages. Each has a header, whose channel says who is to read it.
_HEADER_STARTS, _HEADER_END = ("<|channel|>", "<|start|>", "<|end|>"), "<|message|>"
_LONGEST_HEADER = 200
_RECOGNISED = (TAGS, *(each for each in DIALECTS.values() if not each.common_words))


class ThinkingSplitter:
    """Splits a reply that is fed in pieces of any size into (thinking, answer) pieces.

    A block counts only before the answer has begun, so an answer may talk about `<think>`. White
    space around the thinking, and before the answer, is dropped.
    """

    def __init__(
        self,
        dialect: ThinkingDialect | None = None,
        *,
        thinking: bool = False,
        answering: bool = False,
    ) -> None:
        """Expect the template's `dialect`. A reply that opens in another is parsed in that one."""
        self.dialect, self.thinking, self.answering = dialect or TAGS, thinking, answering
        self._template_dialect = dialect
        self._in_answer = answering
        self._held = ""
        self._has_thought = False

    def resume_thinking(self) -> None:
        """Go on with a block that was begun earlier, so that leading white space is kept."""
        self.thinking = self._has_thought = True

    def feed(self, text: str) -> tuple[str, str]:
        self._held += text
        thought = answer = ""
        while True:
            if self.thinking:
                thought += self._consume_thinking()
                if self.thinking:
                    return thought, answer
            elif self._in_answer:
                answer += self._consume_answer()
                if self._in_answer:
                    return thought, answer
            elif not self._consume_preamble():
                return thought, answer

    def flush(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        if self.thinking:
            return held.rstrip(), ""
        markup = _HEADER_STARTS if self.dialect is HARMONY else self.dialect.ending[:1]
        return "", "" if held.startswith(markup) else held

    def end_thinking(self) -> tuple[str, str]:
        """End the block at a tool call, with or without a closer. Return what was held back."""
        held = self.flush()
        self.thinking = False
        return held

    def _consume_thinking(self) -> str:
        if not self._has_thought:
            self._held = self._held.lstrip()
        closer = self.dialect.closer
        thought, closed, rest = self._held.partition(closer)
        if closed:
            thought, self._held, self.thinking = thought.rstrip(), rest, False
        else:
            thought = thought[: len(thought) - unfinished_marker(thought, [closer])].rstrip()
            self._held = self._held[len(thought) :]
        self._has_thought |= bool(thought)
        return thought

    def _consume_preamble(self) -> bool:
        """Consume a marker, or find that the answer has begun. Return False to wait for text."""
        held = self._held = self._held.lstrip()
        for dialect in dict.fromkeys((self.dialect, *_RECOGNISED)):
            for marker in self._preambles(dialect):
                if held.startswith(marker):
                    return self._consume_marker(dialect, marker)
                if marker.startswith(held):
                    return False
        self._in_answer = self.answering = True
        return True

    def _preambles(self, dialect: ThinkingDialect) -> tuple[str, ...]:
        if dialect is HARMONY:
            return _HEADER_STARTS if dialect is self.dialect else _HEADER_STARTS[:2]
        texts = [dialect.opener, dialect.gap, dialect.direct]
        if dialect is self._template_dialect:  # a model may skip its thinking by closing it at once
            texts.append(dialect.closer)
        return tuple(filter(None, map(str.strip, texts)))

    def _consume_marker(self, dialect: ThinkingDialect, marker: str) -> bool:
        self.dialect = dialect
        if dialect is not HARMONY:
            self._held, self.thinking = self._held[len(marker) :], marker == dialect.opener.strip()
            return True
        header, ended, _ = self._held[:_LONGEST_HEADER].partition(_HEADER_END)
        if ended:
            self._held = self._held[len(header + ended) :]
            self.thinking = "<|channel|>" in header and "<|channel|>final" not in header
        elif len(self._held) >= _LONGEST_HEADER:  # too long for a header, so its words are shown
            self._held = self._held[len(marker) :]
        else:
            return False
        return True

    def _consume_answer(self) -> str:
        """Consume all but what may be the dialect's ending, or the header of another message."""
        held, end = self._held, len(self._held)
        if self.dialect is HARMONY:
            starts = [at for start in _HEADER_STARTS if (at := held.find(start)) >= 0]
            end = min(starts) if starts else end - unfinished_marker(held, _HEADER_STARTS)
            self._in_answer = not starts
        elif ending := "".join(self.dialect.ending):
            end -= unfinished_marker(held, [f"{ending}\n"])
        self._held = held[end:]
        return held[:end]
