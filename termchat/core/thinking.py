"""Separates a model's thinking from its answer while the text streams."""

from dataclasses import dataclass

from termchat.core.text import unfinished_marker


@dataclass(frozen=True)
class Dialect:
    """How a family of models marks its thinking."""

    opener: str
    closer: str
    direct: str = ""
    """What precedes an answer that has no thinking before it."""
    padding: tuple[str, str, str] = ("", "", "")
    """The white space that the model writes after the opener, and on each side of the closer."""

    def is_open(self, prompt: str) -> bool:
        """Whether a rendered prompt ends inside a thinking block."""
        return prompt.rstrip().endswith(self.opener)

    def resume(self, prompt: str, thinking: str, answer: str) -> str:
        """What follows `prompt` so that the model carries on with a reply that it had begun."""
        opened = self.is_open(prompt)
        if not thinking and not opened:
            # After `Assistant:` a model writes a space, which is not kept with the reply.
            return (" " if prompt.endswith(":") else self.direct) + answer
        start = thinking if opened else self.opener + self.padding[0] + thinking
        return start + self.close() + answer if answer else start

    def close(self) -> str:
        return self.padding[1] + self.closer + self.padding[2]

    @property
    def gap(self) -> str:
        """What stands between the marker that ends the thinking, and `direct` or a call."""
        marker = next(each for each in _CLOSERS if self.closer.startswith(each))
        return self.close().partition(marker)[2].removesuffix(self.direct)


TAGS = Dialect("<think>", "</think>", padding=("\n", "\n", "\n\n"))
GEMMA = Dialect("<|channel>thought", "<channel|>", padding=("\n", "\n", ""))
HARMONY = Dialect(
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    direct="<|channel|>final<|message|>",
)
MISTRAL = Dialect("[THINK]", "[/THINK]")
KIMI = Dialect(
    "<|open|>think<|sep|>", "<|close|>think<|sep|>", padding=("", "", "<|open|>response<|sep|>")
)
DIALECTS = (TAGS, GEMMA, HARMONY, MISTRAL, KIMI)

_COMMENTARY = "<|channel|>commentary<|message|>"
# Harmony's messages follow one another: each ends, and the next names its channel.
_CLOSERS = (TAGS.closer, GEMMA.closer, MISTRAL.closer, KIMI.closer, "<|end|>")
_OPENERS = (*(dialect.opener for dialect in DIALECTS), _COMMENTARY)
_PREAMBLES = (*_OPENERS, HARMONY.direct, "<|start|>assistant", KIMI.padding[2])
MARKERS = (*_PREAMBLES, *_CLOSERS)


def dialect_of(template: str) -> Dialect:
    marks = {"<|channel|>": HARMONY, "<|channel>": GEMMA, "[THINK]": MISTRAL, "<|open|>": KIMI}
    return next((dialect for mark, dialect in marks.items() if mark in template), TAGS)


class ThinkingSplitter:
    """Feed it a reply in pieces of any size; it returns (thinking, answer) pieces.

    A block counts only before the answer has begun, so an answer may talk about `<think>`.
    White space around the thinking, and before the answer, is dropped.
    """

    def __init__(self, *, thinking: bool = False, answering: bool = False) -> None:
        self.thinking = thinking
        self.answering = answering
        self._held = ""
        self._thought = False

    def resume_thinking(self) -> None:
        """The block was begun earlier, so white space that comes first belongs to it."""
        self.thinking = self._thought = True

    def feed(self, text: str) -> tuple[str, str]:
        if self.answering:
            return "", text
        self._held += text
        thought = ""
        while True:
            if self.thinking:
                thought += self._take_thinking()
                if self.thinking:
                    return thought, ""
            elif not self._take_preamble():
                return thought, self._take_answer()

    def flush(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        return (held.rstrip(), "") if self.thinking else ("", held)

    def end_thinking(self) -> tuple[str, str]:
        """A tool call begins, with or without a closer before it. Gives what was held back."""
        held = self.flush()
        self.thinking = False
        return held

    def _take_thinking(self) -> str:
        if not self._thought:
            self._held = self._held.lstrip()
        found = [(at, closer) for closer in _CLOSERS if (at := self._held.find(closer)) >= 0]
        if found:
            at, closer = min(found)
            thought, self._held = self._held[:at].rstrip(), self._held[at + len(closer) :]
            self.thinking = False
        else:
            safe = len(self._held) - unfinished_marker(self._held, _CLOSERS)
            thought = self._held[:safe].rstrip()
            self._held = self._held[len(thought) :]
        self._thought |= bool(thought)
        return thought

    def _take_preamble(self) -> bool:
        self._held = self._held.lstrip()
        for marker in _PREAMBLES:
            if self._held.startswith(marker):
                self._held = self._held[len(marker) :]
                self.thinking = marker in _OPENERS
                return True
        return False

    def _take_answer(self) -> str:
        if any(marker.startswith(self._held) for marker in _PREAMBLES):
            return ""
        self.answering = True
        return self.flush()[1]
