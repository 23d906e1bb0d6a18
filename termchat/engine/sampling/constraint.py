"""Decides what a reply may write next, under its schema, grammar, tools and thinking budget."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from termchat.core.errors import TermchatError
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import one_line, valid_unicode
from termchat.core.thinking import ThinkingSplitter
from termchat.core.tools import ToolSpec
from termchat.engine.calls.grammar import add_calls
from termchat.engine.calls.parser import CallParser
from termchat.engine.grammars import schemas
from termchat.engine.grammars.gbnf import add_gbnf, gbnf_error
from termchat.engine.grammars.lark import LarkRules, literal
from termchat.engine.grammars.matcher import GrammarMatcher, GrammarTokenizer, Mask
from termchat.engine.grammars.schemas import Schema
from termchat.engine.grammars.trial import TOO_COMPLEX, compile_error
from termchat.engine.native.vocabulary import Vocabulary
from termchat.engine.prompt.builder import TokenizedPrompt

_FALLBACKS: tuple[tuple[Callable[[Schema], Schema], bool], ...] = (
    (dict, True),
    (dict, False),
    (schemas.outline, False),
    (lambda _: {}, False),
)
"""Ever looser forms of a schema, and whether to keep the cases. A tool checks its own input."""


class ReplyConstraint:
    """Says which tokens a reply may write. Once its grammar is active, it stays so to the end.

    The grammar becomes active after the thinking if the answer is bound, and otherwise where a call
    begins.
    """

    def __init__(
        self,
        tokenizer: GrammarTokenizer,
        parser: CallParser,
        prompt: Prompt,
        built: TokenizedPrompt,
        sampling: Sampling,
    ) -> None:
        """Compile the grammar. The caller must feed `parser` each token before `accept`."""
        self._vocabulary, self._parser = tokenizer.vocabulary, parser
        self._hidden = tokenizer.hidden
        grammar = ReplyGrammar(tokenizer.vocabulary, prompt, built, sampling).compile()
        self._compiled = GrammarMatcher(tokenizer, grammar) if grammar else None
        self._matcher: GrammarMatcher | None = None
        self._bound = prompt.bound(sampling)
        self._forced: deque[int] = deque()
        self._next_is_free = False
        """Whether the next token is known to be the model's choice."""
        if self._bound and not built.thinking:
            begun = prompt.begun.text
            self._activate(begun if self._may_begin_with(begun) else "")

    @property
    def active(self) -> bool:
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
        may_be_opener = at_start and after.held and token not in self._vocabulary.special
        return not (may_be_opener and self._compiled is None)

    def mask(self) -> Mask | None:
        """Return the tokens that may come next, or None if they can only be tried one by one."""
        return self._matcher.mask() if self._matcher else None

    def forced(self) -> int | None:
        """Return the next token, if the model has no choice of it."""
        if self._matcher and not (self._forced or self._next_is_free):
            self._forced += self._matcher.forced()
            self._next_is_free = True
        return self._forced[0] if self._forced else None

    def accept(self, token: int) -> None:
        if not self._forced or self._forced.popleft() != token:
            self._forced.clear()
            self._next_is_free = False
        if self._matcher:
            self._matcher.accept(token)
        elif self._parser.block is not None:
            self._activate(self._parser.block)
        elif self._bound and not self._parser.splitter.thinking:
            self._activate("")

    def _may_begin_with(self, text: str) -> bool:
        return self._compiled is not None and self._compiled.allows_text(text)

    def _activate(self, text: str) -> None:
        assert self._compiled, "a reply that is bound or may call has a grammar"
        self._matcher = self._compiled
        self._matcher.accept_text(text)


class ReplyGrammar:
    """Builds a reply's one grammar: for a bound answer, and for calls from their opener on."""

    def __init__(
        self, vocabulary: Vocabulary, prompt: Prompt, built: TokenizedPrompt, sampling: Sampling
    ) -> None:
        if sampling.grammar and sampling.schema:
            raise TermchatError("setting", "Both a grammar and a schema are set. Remove one.")
        self._vocabulary, self._built, self._sampling = vocabulary, built, sampling
        self._choice, self._bound = prompt.tool_choice, prompt.bound(sampling)
        self._answers = sampling.constrained and not prompt.must_call
        self._tools = built.offer.schemas if built.offer and self._choice != "none" else {}
        if built.offer and isinstance(self._choice, ToolSpec):
            name = built.offer.names.alias(self._choice.name)
            self._tools = {name: self._tools[name]} if name in self._tools else {}
        if prompt.must_call and not self._tools:
            raise TermchatError("setting", "A call is required of a tool that is not on offer.")

    def compile(self) -> str:
        """Return the grammar, or "" if none applies. Raise for what cannot be enforced."""
        answer = self._answer_grammar() if self._answers else ""
        if not self._tools:
            return answer
        for simplify, narrow in _FALLBACKS:
            with suppress(RecursionError, OverflowError):
                tools = {name: simplify(schema) for name, schema in self._tools.items()}
                text = self._grammar_text(tools, narrow=narrow)
                if not compile_error(text):
                    return text
        raise TermchatError("setting", "There are too many tools to hold calls to. Offer fewer.")

    def _answer_grammar(self) -> str:
        try:
            problem = compile_error(text := self._grammar_text({}))
        except OverflowError:
            problem = TOO_COMPLEX
        if problem and self._sampling.grammar:
            raise gbnf_error(one_line(problem.partition("\n")[0]))
        if problem:
            raise schemas.schema_error(schemas.explain_error(problem))
        return text

    def _grammar_text(self, tools: Mapping[str, Schema], *, narrow: bool = False) -> str:
        rules, built = LarkRules(), self._built
        choices = [f"{literal(built.direct)} {self._answer(rules)}"] if self._answers else []
        if tools and built.offer:
            several = not isinstance(self._choice, ToolSpec)
            cases = built.offer.cases if narrow else {}
            forms = add_calls(rules, built.offer.dialect, tools, cases, several=several)
            choices += forms[:1] if self._bound else forms
        return rules.grammar(f"{literal(built.gap)} {rules.either(choices)}")

    def _answer(self, rules: LarkRules) -> str:
        if self._sampling.grammar:
            text = valid_unicode(self._sampling.grammar)
            return add_gbnf(rules, text, self._vocabulary.tokenize_inside)
        schema = schemas.read_schema(self._sampling.schema)
        schemas.check_counts(schema)
        return rules.add(schemas.json_rule(schemas.closed(schema)))


class ThinkingBudget:
    """Counts the tokens of thinking, and at the limit supplies those that close the block."""

    def __init__(
        self, vocabulary: Vocabulary, splitter: ThinkingSplitter, *, bound: bool, may_call: bool
    ) -> None:
        """Start counting. The caller must feed `splitter` each token before `accept`."""
        self._vocabulary, self._splitter = vocabulary, splitter
        self._bound, self._may_call = bound, may_call
        self._spent, self._was_thinking = 0, splitter.thinking
        self._closing: deque[int] = deque()

    def forced(self, budget: int) -> int | None:
        """Return the next closing token once `budget` is spent. A negative one has no limit."""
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
