"""Separates a reply's calls from its thinking and its answer while the text streams."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from termchat.core.text import unfinished_marker
from termchat.core.thinking import ThinkingSplitter
from termchat.engine.calls.dialects import CallDialect, CallForm, fill_slots
from termchat.engine.calls.reader import WrittenCall, read_block
from termchat.engine.grammars.schemas import Schema


@dataclass
class Parsed:
    thinking: str = ""
    text: str = ""
    calls: list[WrittenCall] = field(default_factory=list)


class CallParser:
    """Parses a reply that is fed in pieces of any size. Nothing of a block comes out as text.

    Within thinking, a call counts only at the start of a line, since a model may talk of one there.
    """

    def __init__(
        self,
        splitter: ThinkingSplitter,
        dialect: CallDialect | None = None,
        tools: Mapping[str, Schema] | None = None,
        *,
        atomic: Collection[str] = (),
        leading: bool = False,
    ) -> None:
        """Start a reply. With `leading`, a call counts only where the answer would begin.

        An `atomic` opener is one special token: spelt in several pieces, it is only text.
        """
        self.splitter, self._tools = splitter, tools or {}
        self._atomic, self._leading = atomic, leading
        self._openers = openers_of(dialect, self._tools) if dialect else {}
        self._noise = dialect.noise if dialect else ()
        self.held = ""
        """Text that may yet become an opener."""
        self.block: str | None = None
        """The block that has begun, as far as it has come."""
        self.blocks = 0
        self._form: CallForm | None = None
        self._line_start = True
        self._newlines = ""

    def copy(self) -> Self:
        """Return a copy, on which to try out what a piece would do."""
        other = copy.copy(self)
        other.splitter = copy.copy(self.splitter)
        return other

    def feed(self, text: str) -> Parsed:
        parsed = Parsed()
        if not self._openers:
            parsed.thinking, parsed.text = self.splitter.feed(text)
        elif self.block is None and text in self._atomic and self._may_open(text):
            self._release(len(self.held), parsed)
            self._begin_block(text, parsed)
        else:
            for character in text:
                (self._scan_for_opener if self.block is None else self._extend_block)(
                    character, parsed
                )
        return parsed

    def flush(self) -> Parsed:
        """Return what was held back. A block that was cut short yields nothing."""
        parsed = Parsed()
        self._drop_noise()
        self._release(len(self.held), parsed)
        thinking, text = self.splitter.flush()
        newlines = self._newlines if text or not self.blocks else ""
        return Parsed(parsed.thinking + thinking, parsed.text + newlines + text)

    def _scan_for_opener(self, character: str, parsed: Parsed) -> None:
        self.held += character
        while self.held:
            live = [o for o in self._openers if o.startswith(self.held) and o not in self._atomic]
            live = [opener for opener in live if self._may_open(opener)]
            if self.held in live:
                opener, self.held = self.held, ""
                self._begin_block(opener, parsed)
            elif live or (not self.splitter.thinking and self._may_be_noise()):
                return
            elif self.splitter.thinking or not self._drop_noise():
                self._release(1, parsed)

    def _may_be_noise(self) -> bool:
        return unfinished_marker(self.held, self._noise) == len(self.held)

    def _drop_noise(self) -> bool:
        marker = next((each for each in self._noise if self.held.startswith(each)), "")
        self.held = self.held[len(marker) :]
        return bool(marker)

    def _may_open(self, opener: str) -> bool:
        splitter = self.splitter
        if self._leading or self._openers[opener].bare:
            return not (splitter.thinking or splitter.answering)
        return self._line_start or not splitter.thinking

    def _release(self, count: int, parsed: Parsed) -> None:
        text, self.held = self.held[:count], self.held[count:]
        self._line_start = text.endswith("\n") if text else self._line_start
        thinking, answer = self.splitter.feed(text)
        # A template puts new lines of its own before a call, so the model's are not kept.
        answer = self._newlines + answer
        words = answer.rstrip("\n")
        self._newlines = answer[len(words) :]
        parsed.thinking += thinking
        parsed.text += words

    def _begin_block(self, opener: str, parsed: Parsed) -> None:
        thinking, text = self.splitter.end_thinking()
        parsed.thinking += thinking
        parsed.text += text
        self._form, self.block, self._newlines = self._openers[opener], opener, ""
        self.blocks += 1
        self._atomic, self._leading = (), False  # a grammar constrains the rest of the reply

    def _extend_block(self, character: str, parsed: Parsed) -> None:
        assert self._form and self.block is not None
        self.block += character
        if self.block.endswith((self._form.closer or self._form.tail or "}").strip()):
            calls = read_block(self._form, self.block, self._tools)
            if calls is not None:
                parsed.calls += calls
                self.block = None


def openers_of(dialect: CallDialect, names: Collection[str]) -> dict[str, CallForm]:
    openers = {form.opener: form for form in dialect.forms if not form.bare}
    for form in (form for form in dialect.forms if form.bare):
        before, _, after = form.head.partition("$name")
        after = after[:1].replace("$", "")
        for name in names:
            openers[form.opener + fill_slots(form.lead + before) + name + after] = form
    return openers
