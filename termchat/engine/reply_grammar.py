"""Builds the one grammar that a reply is held to."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from termchat.core.errors import TermchatError
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.core.text import one_line, valid_unicode
from termchat.core.tools import ToolSpec
from termchat.engine.calls.grammar import add_calls
from termchat.engine.grammars import schemas
from termchat.engine.grammars.gbnf import add_gbnf, gbnf_refusal
from termchat.engine.grammars.lark import LarkRules, literal
from termchat.engine.grammars.schemas import Schema
from termchat.engine.grammars.trial import TOO_COMPLEX, complaint
from termchat.engine.prompting import TokenizedPrompt
from termchat.engine.vocabulary import Vocabulary

_TOOL_SCHEMAS: tuple[Callable[[Schema], Schema], ...] = (dict, schemas.outline, lambda _: {})
"""A tool checks its own arguments, so less of its schema is held rather than the tool refused."""


class ReplyGrammar:
    """Covers the answer if that is bound, and otherwise the calls from their opener on."""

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
            name = built.offer.names.spelt(self._choice.name)
            self._tools = {name: self._tools[name]} if name in self._tools else {}
        if prompt.must_call and not self._tools:
            raise TermchatError("setting", "A call is required of a tool that is not on offer.")

    def compile(self) -> str:
        """Empty if the reply is free, and may not call. Raises for what cannot be enforced."""
        answer = self._answer_alone() if self._answers else ""
        if not self._tools:
            return answer
        for held in _TOOL_SCHEMAS:
            with suppress(RecursionError, OverflowError):
                text = self._text({name: held(schema) for name, schema in self._tools.items()})
                if not complaint(text):
                    return text
        raise TermchatError("setting", "There are too many tools to hold calls to. Offer fewer.")

    def _answer_alone(self) -> str:
        try:
            problem = complaint(text := self._text({}))
        except OverflowError:
            problem = TOO_COMPLEX
        if problem and self._sampling.grammar:
            raise gbnf_refusal(one_line(problem.partition("\n")[0]))
        if problem:
            raise schemas.refusal(schemas.explained(problem))
        return text

    def _text(self, tools: Mapping[str, Schema]) -> str:
        rules, built = LarkRules(), self._built
        choices = [f"{literal(built.direct)} {self._answer(rules)}"] if self._answers else []
        if tools and built.offer:
            several = not isinstance(self._choice, ToolSpec)
            forms = add_calls(rules, built.offer.dialect, tools, several=several)
            choices += forms[:1] if self._bound else forms
        return rules.grammar(f"{literal(built.gap)} {rules.either(choices)}")

    def _answer(self, rules: LarkRules) -> str:
        if self._sampling.grammar:
            text = valid_unicode(self._sampling.grammar)
            return add_gbnf(rules, text, self._vocabulary.tokenize_inside)
        schema = schemas.read_schema(self._sampling.schema)
        schemas.check_counts(schema)
        return rules.add(schemas.json_rule(schemas.closed(schema)))
