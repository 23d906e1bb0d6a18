"""Follows a reply's tokens through a grammar."""

import functools
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import numpy.typing as npt
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from termchat.core.errors import TermchatError
from termchat.core.text import one_line
from termchat.engine.grammars.trial import LIMITS, TOKEN_REFERENCE
from termchat.engine.native.vocabulary import Vocabulary

Mask = npt.NDArray[np.bool_]
_LONGEST_RUN = 256
_SPECIAL = b"\xff"


class GrammarTokenizer:
    """A vocabulary as llguidance sees it. Markers that a parser reads are text like any other."""

    def __init__(self, vocabulary: Vocabulary, hidden: frozenset[int]) -> None:
        self.vocabulary, self.hidden = vocabulary, hidden
        pieces = vocabulary.every_piece()
        self.lengths = np.array([len(piece) for piece in pieces])
        special = hidden | vocabulary.endings | set(np.flatnonzero(self.lengths == 0).tolist())
        self.lengths[list(special)] = 0
        # `TokenizerWrapper` reads these three, and calls this object.
        self.tokens = [_SPECIAL + p if t in special else p for t, p in enumerate(pieces)]
        self.eos_token_id, self.bos_token_id = max(vocabulary.eos, 0), None
        endings = sorted(vocabulary.endings) or None
        self.handle = LLTokenizer(TokenizerWrapper(self), eos_token=endings)
        self.tokens = []

    def __call__(self, text: bytes) -> list[int]:
        return self.vocabulary.tokenize_inside(text.decode(errors="ignore"))


class GrammarMatcher:
    """Says which tokens may come next, and which must.

    A second matcher follows the same text byte by byte. It finds forced text a bounded piece at a
    time, and costs nothing like a mask over the vocabulary.
    """

    def __init__(self, tokenizer: GrammarTokenizer, grammar: str) -> None:
        """Compile a grammar, which `compile_error` must have found safe."""
        self._tokenizer, self._vocabulary = tokenizer, tokenizer.vocabulary
        self._tokens = _compiled(tokenizer.handle, grammar)
        self._bytes = (
            None if TOKEN_REFERENCE.search(grammar) else _compiled(_byte_tokenizer(), grammar)
        )
        self._check()

    @property
    def finished(self) -> bool:
        """Whether nothing can follow but the end."""
        return self._tokens.is_stopped()

    def allowed(self, tokens: Sequence[int]) -> int:
        """Count how many of these tokens, from the first, may come next."""
        return self._tokens.validate_tokens(list(tokens))

    def allows(self, token: int) -> bool:
        if token in self._vocabulary.endings:
            return self._tokens.is_accepting()
        return self.allowed([token]) == 1

    def allows_text(self, text: str) -> bool:
        data = list(text.encode(errors="replace"))
        return self._bytes is not None and self._bytes.validate_tokens(data) == len(data)

    def mask(self) -> Mask:
        mask = np.frombuffer(self._tokens.compute_logit_bias(), np.uint8)
        self._check()
        allowed: Mask = mask[: self._vocabulary.size] > 0
        return allowed

    def accept(self, token: int) -> None:
        self._tokens.consume_token(token)
        if self._bytes:
            self._bytes.consume_tokens(list(self._vocabulary.piece(token)))
        self._check()

    def accept_text(self, text: str) -> None:
        for token in self._tokenizer.handle.greedy_tokenize(text):
            self.accept(token)

    def forced(self) -> list[int]:
        """Return the tokens about which the model has no choice, split as its tokenizer would."""
        text = self._forced_bytes()
        if not text:
            return []
        suppressed = self._vocabulary.suppressed
        tokens = list(takewhile(lambda token: token not in suppressed, self._tokenizer(text)))
        del tokens[self.allowed(tokens) :]
        # The model may want the end of the text in one token with what it chooses next.
        for count in range(max(0, len(tokens) - 2), len(tokens)):
            left = len(text) - int(self._tokenizer.lengths[tokens[:count]].sum())
            self._tokens.consume_tokens(tokens[:count])
            longest = self._tokenizer.lengths[self.mask()].max(initial=0)
            self._tokens.rollback(count)
            if longest > left:
                return tokens[:count]
        return tokens

    def _forced_bytes(self) -> bytes:
        matcher, forced = self._bytes, bytearray()
        while matcher and len(forced) < _LONGEST_RUN and not matcher.is_accepting():
            choices = matcher.compute_logit_bias()
            if len(choices) - choices.count(0) != 1 or matcher.is_error():
                break
            forced.append(len(choices) - len(choices.lstrip(b"\0")))
            matcher.consume_token(forced[-1])
        if matcher:
            matcher.rollback(len(forced))
        return bytes(forced)

    def _check(self) -> None:
        if error := self._tokens.get_error():
            if error.startswith("NoExtension"):
                raise dead_end()
            cause = one_line(error.partition("\n")[0])
            problem = f"The grammar or schema cannot be followed here ({cause}). Simplify it."
            raise TermchatError("setting", problem)


def dead_end() -> TermchatError:
    return TermchatError("setting", "No token of this model fits the grammar here.")


def _compiled(tokenizer: LLTokenizer, grammar: str) -> LLMatcher:
    limits = LLParserLimits(**LIMITS)  # type: ignore[arg-type]
    return LLMatcher(tokenizer, grammar, log_level=0, limits=limits)


@functools.cache
def _byte_tokenizer() -> LLTokenizer:
    return LLTokenizer("byte")
