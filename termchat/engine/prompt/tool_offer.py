"""Puts a prompt's tools, calls and results into the form that a template takes."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from termchat.core.calls import arguments_of, paired, with_every_result
from termchat.core.errors import TermchatError
from termchat.core.message import Message, ToolCallPart, ToolResultPart
from termchat.core.thinking import ThinkingSplitter
from termchat.core.thinking_dialects import ThinkingDialect
from termchat.core.tools import FILES, ToolNames, ToolSpec
from termchat.engine.calls.dialects import DIALECTS, PROMPTED, CallDialect
from termchat.engine.calls.parser import CallParser, openers_of
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.calls.writer import write_calls
from termchat.engine.grammars.schemas import read_schema, with_all_properties
from termchat.engine.prompt.shield import ControlTokenShield
from termchat.engine.prompt.template import Template, TemplateCall, TemplateInput, TemplateMessage
from termchat.media.layout import fenced

INSTRUCTIONS = """\
You have access to the following tools:
<tools>{tools}</tools>

To call tools, reply in this format and with nothing else:
{example}
If no tool fits, or once you have a tool's result, answer in plain words."""
_ANSWER = "Answer my question from this, in words."
_CALL_OR_ANSWER = "If my request needs another call, make it. Otherwise answer it in plain words."
_EXAMPLE = WrittenCall("tool_name", {"argument": "value"})
_READ = f"{FILES}.read"
_RESULT_TAGS = ("<tool_response>", "</tool_response>")
_INVISIBLE_BREAK = "\N{ZERO WIDTH SPACE}"
_PROBE_CALL = WrittenCall("probe_tool", {"probe_key": "probe_value"})
_PROBE_PARAMETERS = {
    "type": "object",
    "properties": {"probe_key": {"type": "string", "description": "A key."}},
    "required": ["probe_key"],
}
_QUESTION, _WORDS, _RESULT = "[question]", "[words]", "[result]"


@dataclass(frozen=True)
class CallSupport:
    """What a template can show of tools. The rest is written into the text of its messages."""

    dialect: CallDialect = PROMPTED
    shows_tools: bool = False
    shows_calls: bool = False
    """Whether it shows earlier calls, with their results."""
    shows_words: bool = True
    """Whether it shows the words that came before a call, in their place."""
    shows_results: bool = False
    """Whether it shows results, though not the calls that they answer."""
    opens_with_calls: bool = False
    """Whether a call and its result can go ahead of a question, with no marker lost or added."""


def _definition(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """Describe a tool as templates take it."""
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def probe_support(template: Template, is_token: Callable[[str], bool]) -> CallSupport:
    """Find out what a template can show of tools, by rendering a sample call.

    Its own call format counts only if it is in `DIALECTS`, since no other can be parsed or
    enforced.
    """
    offer = _render_probe(template)
    shows_tools = _PROBE_CALL.name in offer
    answered = _render_probe(template, words="").rpartition(_QUESTION)[2]
    if _RESULT in answered and (dialect := _detect_dialect(answered)):
        before = _render_probe(template, words=_WORDS).partition("probe_value")[0]
        usual, turned = (_render_probe(template, "", question_last=last) for last in (False, True))
        opens = sorted(usual) == sorted(turned)
        return CallSupport(dialect, shows_tools, True, _WORDS in before, opens_with_calls=opens)
    # Some templates of these two dialects offer tools but leave out the calls.
    if shows_tools and "<tool_call>" in offer and '"arguments"' in offer:
        return CallSupport(DIALECTS["hermes"], shows_tools, shows_results=_RESULT in answered)
    if shows_tools and is_token(DIALECTS["lfm"].forms[0].opener):
        return CallSupport(DIALECTS["lfm"], shows_tools)
    return CallSupport()


def _render_probe(
    template: Template, words: str | None = None, *, question_last: bool = False
) -> str:
    """Render a question with a tool on offer. Given `words`, add a call and its result."""
    messages = [TemplateMessage("user", _QUESTION)]
    if words is not None:
        call = TemplateCall("000000000", *_PROBE_CALL)
        messages.append(TemplateMessage("assistant", words, calls=(call,)))
        messages.append(TemplateMessage("tool", _RESULT, answers=call))
    if question_last:
        messages.append(messages.pop(0))
    tools = [_definition(_PROBE_CALL.name, "A tool.", _PROBE_PARAMETERS)]
    try:
        return template.render(TemplateInput(messages, tools))
    except TermchatError:
        return ""


def _detect_dialect(text: str) -> CallDialect | None:
    """Choose a dialect that parses the call: best, one that writes it so, with the most markup."""
    written = {dialect: write_calls(dialect, [_PROBE_CALL]) for dialect in DIALECTS.values()}
    found = [each for each in written if written[each] in text or _parses_probe(each, text)]
    return max(found, key=lambda each: (written[each] in text, len(written[each])), default=None)


def _parses_probe(dialect: CallDialect, text: str) -> bool:
    parser = CallParser(
        ThinkingSplitter(answering=True), dialect, {_PROBE_CALL.name: _PROBE_PARAMETERS}
    )
    return parser.feed(text).calls == [_PROBE_CALL]


class ToolOffer:
    """The tools of one prompt, under the names that the model knows them by."""

    def __init__(
        self,
        tools: Sequence[ToolSpec],
        support: CallSupport,
        shield: ControlTokenShield,
        thinking: ThinkingDialect,
    ) -> None:
        self._thinking = thinking
        self.dialect, self.names = support.dialect, ToolNames(tools)
        self._tools, self._support, self._shield = tools, support, shield
        self.schemas = {
            self.names.alias(tool.name): read_schema(tool.parameters, f"The schema of {tool.name}")
            for tool in tools
        }
        self.cases = {self.names.alias(tool.name): tool.cases for tool in tools}
        markers = [*openers_of(self.dialect, self.schemas), *_RESULT_TAGS] if tools else []
        self.atomic = frozenset(filter(shield.covers, markers))
        """The markers that are special tokens."""
        in_text = [re.escape(marker) for marker in markers if marker not in self.atomic]
        self._markers = re.compile("|".join(in_text) or "(?!)")

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """The tools for the template, if it shows them."""
        return self._definitions() if self._support.shows_tools else []

    @property
    def instructions(self) -> str:
        """The tools for the system prompt, if the template does not show them."""
        if self._support.shows_tools or not self._tools:
            return ""
        tools = json.dumps(self._definitions(), ensure_ascii=False)
        return INSTRUCTIONS.format(tools=tools, example=write_calls(self.dialect, [_EXAMPLE]))

    def _break_markers(self, text: str) -> str:
        """Keep untrusted text from passing for a call or a result, even if the model quotes it.

        The shield sees to the markers that are special tokens. The others get an invisible break.
        """
        return self._markers.sub(lambda found: found[0][0] + _INVISIBLE_BREAK + found[0][1:], text)

    def messages(
        self, messages: Sequence[Message], content: Callable[[Message], str]
    ) -> Iterator[TemplateMessage]:
        """Convert messages for the template. `content` gives a message's shielded text."""
        count, rounds = 0, list(paired(with_every_result(self._with_reads(messages))))
        asked = max((n for n, each in enumerate(rounds) if each.message.role == "user"), default=0)
        for number, (message, calls) in enumerate(rounds):
            role, text = message.role, content(message)
            if not calls:
                yield TemplateMessage(
                    role, text if role == "assistant" else self._break_markers(text)
                )
                continue
            # Only a template that shows calls knows to drop this once the next question comes.
            kept = self._support.shows_calls or number > asked
            thinking = self._shield.protect(message.thinking) if kept else ""
            every = []
            for call, result in calls:
                assert result, "each call was given one"
                name, arguments = self.names.alias(call.name), arguments_of(call) or {}
                own = TemplateCall(
                    self.dialect.id_of(name, count), name, self._shield_strings(arguments)
                )
                every.append((own, self._break_markers(content(result))))
                count += 1
            missed = any(each.error == "failed" for each in calls)
            for group in [every] if self.dialect.several else [[each] for each in every]:
                yield from self._round(text, thinking, group, missed=missed)
                text = thinking = ""

    def _with_reads(self, messages: Sequence[Message]) -> list[Message]:
        """Show the files ahead of a question as the results of calls, where the template can.

        A small model copies a file that stands in the question into its call, label and all.
        """
        if not (self._support.opens_with_calls and self.names.alias(_READ) in self.schemas):
            return list(messages)
        result: list[Message] = []
        for message in messages:
            if message.role == "user" and (shown := message.previews):
                calls = [ToolCallPart("", _READ, json.dumps({"path": p.name})) for p in shown]
                texts = [f"{p.text}\n[{p.label}]" for p in shown]
                result.append(Message.of("assistant", tool_calls=calls))
                result += (Message.of_result(ToolResultPart("", text)) for text in texts)
                message = message.revised(readings=())
            result.append(message)
        return result

    def _round(
        self, text: str, thinking: str, answered: list[tuple[TemplateCall, str]], *, missed: bool
    ) -> Iterator[TemplateMessage]:
        calls = tuple(call for call, _ in answered)
        if self._support.shows_calls:
            words = text if self._support.shows_words else ""
            yield TemplateMessage("assistant", words, thinking, calls)
        else:
            written = write_calls(self.dialect, [WrittenCall(c.name, c.arguments) for c in calls])
            reply = f"{text}\n{written}".lstrip("\n")
            if thinking:  # without it, SmolLM3 makes the same call again and again
                reply = self._thinking.resume("", thinking, reply)
            yield TemplateMessage("assistant", reply)
        if self._support.shows_calls:
            yield from (TemplateMessage("tool", result, answers=call) for call, result in answered)
        elif self._support.shows_results:
            # SmolLM3's template shows a result as the user's words, and it then calls again.
            yield TemplateMessage("tool", _named(answered, _CALL_OR_ANSWER), answers=calls[0])
        elif self._support.shows_tools:
            tagged = (f"\n{result}\n".join(_RESULT_TAGS) for _, result in answered)
            yield TemplateMessage("user", "\n".join(tagged))
        else:  # a model that was not trained on those tags would copy them
            yield TemplateMessage("user", _named(answered, _CALL_OR_ANSWER if missed else _ANSWER))

    def _definitions(self) -> list[dict[str, Any]]:
        least: dict[str, Any] = {"properties": {}} if self.dialect.needs_properties else {}
        named = zip(self._tools, self.schemas.items(), strict=True)
        return [
            self._shield_strings(_definition(name, t.description, least | with_all_properties(own)))
            for t, (name, own) in named
        ]

    def _shield_strings(self, value: Any) -> Any:
        """Shield every string in a JSON value, keys included."""
        if isinstance(value, dict):
            return {
                self._shield_strings(key): self._shield_strings(each) for key, each in value.items()
            }
        if isinstance(value, list):
            return [self._shield_strings(each) for each in value]
        return self._shield.protect(value) if isinstance(value, str) else value


def _named(answered: list[tuple[TemplateCall, str]], next_step: str) -> str:
    blocks = (fenced(f"{call.name} returned", result) for call, result in answered)
    return "\n".join([*blocks, next_step])
