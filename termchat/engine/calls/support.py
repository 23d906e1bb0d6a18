"""Finds out by probing what a template can do with tools."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.thinking import ThinkingSplitter
from termchat.engine.calls.dialects import DIALECTS, PROMPTED, CallDialect
from termchat.engine.calls.parser import CallParser
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.calls.writer import write_calls
from termchat.engine.template import Template, TemplateCall, TemplateMessage

_CALL = WrittenCall("probe_tool", {"probe_key": "probe_value"})
_PARAMETERS = {
    "type": "object",
    "properties": {"probe_key": {"type": "string", "description": "A key."}},
    "required": ["probe_key"],
}
_QUESTION, _WORDS, _RESULT = "[question]", "[words]", "[result]"


@dataclass(frozen=True)
class CallSupport:
    """What a template does not show is written into the text of its messages."""

    dialect: CallDialect = PROMPTED
    shows_tools: bool = False
    shows_calls: bool = False
    """Earlier calls, with their results."""
    shows_words: bool = True
    """The words that came before a call, in their place."""
    shows_results: bool = False
    """Without the calls that they answer."""


def definition(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    """A tool as templates take it."""
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def support_of(template: Template, is_token: Callable[[str], bool]) -> CallSupport:
    """Without a dialect from the table, a template's own format could be neither read nor held."""
    offer = _rendered(template)
    shows_tools = _CALL.name in offer
    answered = _rendered(template, words="").rpartition(_QUESTION)[2]
    if _RESULT in answered and (dialect := _dialect_in(answered)):
        before = _rendered(template, words=_WORDS).partition("probe_value")[0]
        return CallSupport(dialect, shows_tools, True, _WORDS in before)
    # These two have templates that offer tools and leave out the calls.
    if shows_tools and "<tool_call>" in offer and '"arguments"' in offer:
        return CallSupport(DIALECTS["hermes"], shows_tools, shows_results=_RESULT in answered)
    if shows_tools and is_token(DIALECTS["lfm"].forms[0].opener):
        return CallSupport(DIALECTS["lfm"], shows_tools)
    return CallSupport()


def _rendered(template: Template, words: str | None = None) -> str:
    """A question with a tool on offer, and with `words` also a call and its result."""
    messages = [TemplateMessage("user", _QUESTION)]
    if words is not None:
        call = TemplateCall("000000000", *_CALL)
        messages.append(TemplateMessage("assistant", words, calls=(call,)))
        messages.append(TemplateMessage("tool", _RESULT, answers=call))
    tools = [definition(_CALL.name, "A tool.", _PARAMETERS)]
    try:
        return template.render(messages, {}, datetime.now(), tools)
    except TermchatError:
        return ""


def _dialect_in(text: str) -> CallDialect | None:
    """Of those that can read the call, one that also writes it so, with the most markup."""
    written = {dialect: write_calls(dialect, [_CALL]) for dialect in DIALECTS.values()}
    found = [each for each in written if written[each] in text or _reads(each, text)]
    return max(found, key=lambda each: (written[each] in text, len(written[each])), default=None)


def _reads(dialect: CallDialect, text: str) -> bool:
    parser = CallParser(ThinkingSplitter(answering=True), dialect, {_CALL.name: _PARAMETERS})
    return parser.feed(text).calls == [_CALL]
