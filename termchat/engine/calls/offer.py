"""Puts a prompt's tools, calls and results into the form that a template takes."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from termchat.core.calls import arguments_of, paired, with_every_result
from termchat.core.message import Message
from termchat.core.thinking_dialects import ThinkingDialect
from termchat.core.tools import ToolNames, ToolSpec
from termchat.engine.calls.parser import openers_of
from termchat.engine.calls.reader import WrittenCall
from termchat.engine.calls.support import CallSupport, definition
from termchat.engine.calls.writer import write_calls
from termchat.engine.grammars.schemas import read_schema
from termchat.engine.shield import ControlTokenShield
from termchat.engine.template import TemplateCall, TemplateMessage
from termchat.media.layout import fenced

INSTRUCTIONS = """\
You have access to the following tools:
<tools>{tools}</tools>

To call tools, reply in this format and with nothing else:
{example}
If no tool fits, or once you have a tool's result, answer in plain words."""
_EXAMPLE = WrittenCall("tool_name", {"argument": "value"})
_RESULT_TAGS = ("<tool_response>", "</tool_response>")
_BREAK = "\N{ZERO WIDTH SPACE}"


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
            self.names.spelt(tool.name): read_schema(tool.parameters, f"The schema of {tool.name}")
            for tool in tools
        }
        markers = [*openers_of(self.dialect, self.schemas), *_RESULT_TAGS] if tools else []
        self.atomic = frozenset(filter(shield.covers, markers))
        """The markers that are special tokens."""
        spelt = [re.escape(marker) for marker in markers if marker not in self.atomic]
        self._markers = re.compile("|".join(spelt) or "(?!)")

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """For the template, if it shows them."""
        return self._definitions() if self._support.shows_tools else []

    @property
    def instructions(self) -> str:
        """For the system prompt, if it does not."""
        if self._support.shows_tools or not self._tools:
            return ""
        tools = json.dumps(self._definitions(), ensure_ascii=False)
        return INSTRUCTIONS.format(tools=tools, example=write_calls(self.dialect, [_EXAMPLE]))

    def disarmed(self, text: str) -> str:
        """Foreign text that cannot pass for a call or a result, even if the model quotes it.

        The shield sees to the markers that are special tokens. The others get an invisible break.
        """
        return self._markers.sub(lambda found: found[0][0] + _BREAK + found[0][1:], text)

    def messages(
        self, messages: Sequence[Message], content: Callable[[Message], str]
    ) -> Iterator[TemplateMessage]:
        """`content` gives a message's shielded text."""
        count, rounds = 0, list(paired(with_every_result(messages)))
        asked = max((n for n, each in enumerate(rounds) if each.message.role == "user"), default=0)
        for number, (message, calls) in enumerate(rounds):
            role, text = message.role, content(message)
            if not calls:
                yield TemplateMessage(role, text if role == "assistant" else self.disarmed(text))
                continue
            # Only a template that shows calls knows to drop this once the next question comes.
            kept = self._support.shows_calls or number > asked
            thinking = self._shield.protect(message.thinking) if kept else ""
            every = []
            for call, result in calls:
                assert result, "each call was given one"
                name, arguments = self.names.spelt(call.name), arguments_of(call) or {}
                own = TemplateCall(self.dialect.id_of(name, count), name, self._safe(arguments))
                every.append((own, self.disarmed(content(result))))
                count += 1
            for group in [every] if self.dialect.several else [[each] for each in every]:
                yield from self._round(text, thinking, group)
                text = thinking = ""

    def _round(
        self, text: str, thinking: str, answered: list[tuple[TemplateCall, str]]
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
        if self._support.shows_calls or self._support.shows_results:
            yield from (TemplateMessage("tool", result, answers=call) for call, result in answered)
        else:
            yield TemplateMessage("user", "\n".join(self._results(answered)))

    def _results(self, answered: list[tuple[TemplateCall, str]]) -> list[str]:
        """Tags suit a model that was trained on them. Any other copies them, or calls again."""
        if self._support.shows_tools:
            return [f"\n{result}\n".join(_RESULT_TAGS) for _, result in answered]
        blocks = (fenced(f"{call.name} returned", result) for call, result in answered)
        return [*blocks, "Answer my question from this, in words."]

    def _definitions(self) -> list[dict[str, Any]]:
        named = zip(self._tools, self.schemas.items(), strict=True)
        return [self._safe(definition(name, t.description, schema)) for t, (name, schema) in named]

    def _safe(self, value: Any) -> Any:
        """With every string in it shielded, keys too."""
        if isinstance(value, dict):
            return {self._safe(key): self._safe(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._safe(each) for each in value]
        return self._shield.protect(value) if isinstance(value, str) else value
