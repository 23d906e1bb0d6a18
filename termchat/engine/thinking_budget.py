"""Ends a reply's thinking when it has gone on long enough."""

from collections import deque

from termchat.core.thinking import ThinkingSplitter
from termchat.engine.vocabulary import Vocabulary


class ThinkingBudget:
    """Counts the tokens of thinking, and then supplies those with which the model would end it."""

    def __init__(
        self, vocabulary: Vocabulary, splitter: ThinkingSplitter, *, bound: bool, may_call: bool
    ) -> None:
        """It only reads `splitter`, which must be given each token before `accept` is."""
        self._vocabulary, self._splitter = vocabulary, splitter
        self._bound, self._may_call = bound, may_call
        self._spent, self._was_thinking = 0, splitter.thinking
        self._closing: deque[int] = deque()

    def forced(self, budget: int) -> int | None:
        """The next token, once `budget` are spent. A negative budget has no end."""
        if not self._closing and self._splitter.thinking and 0 <= budget <= self._spent:
            self._closing += self._vocabulary.tokenize_inside(self._close())
        return self._closing[0] if self._closing else None

    def accept(self) -> None:
        if self._closing:
            self._closing.popleft()
        self._spent += self._was_thinking
        self._was_thinking = self._splitter.thinking

    def _close(self) -> str:
        dialect = self._splitter.dialect
        if self._bound:  # the grammar supplies the rest
            return dialect.close
        # With tools, a call may come in place of the answer. A model that thinks again may not.
        may_call, self._may_call = self._may_call, False
        text = dialect.close + dialect.gap + ("" if may_call else dialect.direct)
        return text.rstrip()  # families that share their tags differ in the white space after them
