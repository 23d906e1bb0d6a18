"""Decides what a reply may write next, under its schema, its grammar and its tools."""

from collections import deque

from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.calls.parser import CallParser
from termchat.engine.grammars.matcher import GrammarMatcher, GrammarTokenizer, Mask
from termchat.engine.prompting import TokenizedPrompt
from termchat.engine.reply_grammar import ReplyGrammar


class ReplyConstraint:
    """A reply is free until a grammar takes hold of it, which then binds it to its end.

    That happens after the thinking if the answer is bound, and otherwise where a call begins.
    """

    def __init__(
        self,
        tokenizer: GrammarTokenizer,
        parser: CallParser,
        prompt: Prompt,
        built: TokenizedPrompt,
        sampling: Sampling,
    ) -> None:
        """It only reads `parser`, which must be given each token before `accept` is."""
        self._vocabulary, self._parser = tokenizer.vocabulary, parser
        self._hidden = tokenizer.hidden
        grammar = ReplyGrammar(tokenizer.vocabulary, prompt, built, sampling).compile()
        self._waiting = GrammarMatcher(tokenizer, grammar) if grammar else None
        self._matcher: GrammarMatcher | None = None
        self._bound = prompt.bound(sampling)
        self._forced: deque[int] = deque()
        self._chosen_next = False
        """Whether the next token is known to be the model's choice."""
        if self._bound and not built.thinking:
            begun = prompt.begun.text
            self._take_hold(begun if self._may_begin_with(begun) else "")

    @property
    def holding(self) -> bool:
        return self._matcher is not None

    @property
    def finished(self) -> bool:
        """Whether nothing can follow but the end."""
        return self._matcher is not None and self._matcher.finished

    def allows(self, token: int) -> bool:
        if self._matcher:
            return self._matcher.allows(token)
        if token in self._vocabulary.endings:
            return not self._bound
        after = self._parser.copy()
        text = "" if token in self._hidden else self._vocabulary.text(token)
        answer = after.feed(text).text
        if self._bound:  # the token that ends the thinking must not begin the answer
            return after.splitter.thinking or not (answer or after.flush().text)
        if after.block is not None:
            return self._may_begin_with(after.block)
        at_start = not (after.splitter.answering or after.splitter.thinking)
        hesitant = at_start and after.held and token not in self._vocabulary.special
        return not (hesitant and self._waiting is None)

    def mask(self) -> Mask | None:
        """The tokens that may come next. None where they can only be tried one by one."""
        return self._matcher.mask() if self._matcher else None

    def forced(self) -> int | None:
        """The next token, if the model has no choice of it."""
        if self._matcher and not (self._forced or self._chosen_next):
            self._forced += self._matcher.forced()
            self._chosen_next = True
        return self._forced[0] if self._forced else None

    def accept(self, token: int) -> None:
        if not self._forced or self._forced.popleft() != token:
            self._forced.clear()
            self._chosen_next = False
        if self._matcher:
            self._matcher.accept(token)
        elif self._parser.block is not None:
            self._take_hold(self._parser.block)
        elif self._bound and not self._parser.splitter.thinking:
            self._take_hold("")

    def _may_begin_with(self, text: str) -> bool:
        return self._waiting is not None and self._waiting.allows_text(text)

    def _take_hold(self, text: str) -> None:
        assert self._waiting, "a reply that is bound or may call has a grammar"
        self._matcher = self._waiting
        self._matcher.accept_text(text)
