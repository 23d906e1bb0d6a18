"""Turns messages into the text that a model was trained on."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from rapidfuzz import fuzz

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean, one_line
from termchat.engine.native import llama
from termchat.engine.sandbox import SandboxedTemplate
from termchat.media.decoding import decode_text

_FALLBACK = "chatml"
_LEAST_LIKENESS = 80
_NUL_STAND_IN = "\ufdd1\ufdd1"


Definitions = Sequence[dict[str, Any]]
"""Tools, as OpenAI's API writes them."""
Variables = Mapping[str, object]
"""What else a template is told, such as whether to think."""


class TemplateCall(NamedTuple):
    id: str
    name: str
    arguments: dict[str, Any]


class TemplateMessage(NamedTuple):
    role: str
    content: str
    thinking: str = ""
    """What led to its calls. Templates keep that until the next question."""
    calls: tuple[TemplateCall, ...] = ()
    answers: TemplateCall | None = None


class Template(Protocol):
    source: str
    """Text in which the template's markers can be looked for."""

    def render(
        self,
        messages: Sequence[TemplateMessage],
        variables: Variables,
        date: datetime,
        tools: Definitions = (),
    ) -> str:
        """The messages, and then whatever opens the assistant's reply."""


class NoTemplate:
    """For base models: the reply carries on from the text."""

    source = ""

    def render(
        self,
        messages: Sequence[TemplateMessage],
        variables: Variables,
        date: datetime,
        tools: Definitions = (),
    ) -> str:
        return "".join(m.content + ("\n\n" if m.role == "system" else "") for m in messages)


class BuiltInTemplate:
    """One of the formats that llama.cpp knows by name."""

    def __init__(self, name: str) -> None:
        self._name = name.encode()
        self.source = self.render(
            [TemplateMessage("user", ""), TemplateMessage("assistant", "")], {}, datetime.min
        )

    def render(
        self,
        messages: Sequence[TemplateMessage],
        variables: Variables,
        date: datetime,
        tools: Definitions = (),
    ) -> str:
        encoded = [
            (m.role.encode(), m.content.replace("\0", _NUL_STAND_IN).encode(errors="replace"))
            for m in messages
        ]
        chat = (llama.llama_chat_message * len(encoded))(*encoded)
        size = llama.llama_chat_apply_template(self._name, chat, len(chat), True, None, 0)
        buffer = ctypes.create_string_buffer(size + 1)
        llama.llama_chat_apply_template(self._name, chat, len(chat), True, buffer, size + 1)
        return buffer.raw[:size].decode(errors="replace").replace(_NUL_STAND_IN, "\0")


class JinjaTemplate:
    """Finds out by probing what a template accepts, since some drop what they do not."""

    def __init__(self, source: str, bos: str, eos: str) -> None:
        self.source = source
        self._tokens = {"bos_token": bos, "eos_token": eos}
        try:
            self._template = SandboxedTemplate(source)
        except Exception as error:
            raise _template_error(error) from error
        question, rule = TemplateMessage("user", "[question]"), TemplateMessage("system", "[rule]")
        self._typed = False
        if not self._shows([question]):
            self._typed = True
            if question.content not in self._render([question], {}, datetime.now()):
                raise _template_error("it leaves out the user's message")
        self._takes_system = self._shows([rule, question])
        self._may_open = self._shows([TemplateMessage("assistant", "[greeting]"), question])

    def render(
        self,
        messages: Sequence[TemplateMessage],
        variables: Variables,
        date: datetime,
        tools: Definitions = (),
    ) -> str:
        system = [m for m in messages if m.role == "system"]
        turns = [m for m in messages if m.role != "system"]
        folded = bool(system) and not self._takes_system
        if not turns or (turns[0].role != "user" and (folded or not self._may_open)):
            turns.insert(0, TemplateMessage("user", ""))
        if folded:
            turns[0] = TemplateMessage("user", f"{system.pop().content}\n\n{turns[0].content}")
        return self._render(system + turns, variables, date, tools)

    def _shows(self, messages: list[TemplateMessage]) -> bool:
        try:
            text = self._render(messages, {}, datetime.now())
        except TermchatError:
            return False
        return all(message.content in text for message in messages)

    def _render(
        self,
        messages: Sequence[TemplateMessage],
        variables: Variables,
        date: datetime,
        tools: Definitions = (),
    ) -> str:
        try:
            return self._template.render(
                messages=list(map(self._entry, messages)),
                add_generation_prompt=True,
                strftime_now=date.strftime,
                **self._tokens,
                **variables,
                **({"tools": tools} if tools else {}),
            )
        except Exception as error:  # a template is a program, and may fail in any way
            raise _template_error(error) from error

    def _entry(self, message: TemplateMessage) -> dict[str, Any]:
        text = message.content
        content = [{"type": "text", "text": text}] if self._typed else text
        entry: dict[str, Any] = {"role": message.role, "content": content}
        if message.calls:
            entry["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id_, name, arguments in message.calls
            ]
        if message.thinking:  # gpt-oss has its own key for it, which it refuses beside words
            keys = ["reasoning_content"] if text else ["reasoning_content", "thinking"]
            entry |= dict.fromkeys(keys, message.thinking)
        if message.answers:
            entry |= {"tool_call_id": message.answers.id, "name": message.answers.name}
        return entry


def built_in_names() -> list[str]:
    count = llama.llama_chat_builtin_templates(None, 0)
    names = (ctypes.c_char_p * count)()
    llama.llama_chat_builtin_templates(names, count)
    return [name.decode() for name in names]


def nearest_built_in(model_name: str, architecture: str) -> str:
    """The format whose name is nearest by edit distance; the model's name counts for most."""

    def plain(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    def likeness(name: str) -> tuple[float, int]:
        model, ours = plain(model_name), plain(name)
        within = fuzz.partial_ratio if len(model) >= len(ours) else fuzz.ratio
        return max(within(ours, model), 0.9 * fuzz.ratio(ours, plain(architecture))), len(ours)

    best = max(built_in_names(), key=likeness)
    return best if likeness(best)[0] >= _LEAST_LIKENESS else _FALLBACK


def chosen_template(choice: str, bos: str, eos: str) -> Template:
    """The template that `--template` names."""
    if choice.lower() == "none":
        return NoTemplate()
    if choice.lower() in built_in_names():
        return BuiltInTemplate(choice.lower())
    path = Path(choice).expanduser()
    try:
        if path.is_file():
            return JinjaTemplate(decode_text(path.read_bytes(), path.name), bos, eos)
    except OSError as error:
        raise TermchatError("template", f"Cannot read {choice}: {error.strerror}.") from error
    raise TermchatError(
        "template",
        f"{choice} is neither a file nor a built-in format such as {_FALLBACK}."
        + did_you_mean(choice, built_in_names()),
    )


def _template_error(cause: object) -> TermchatError:
    return TermchatError(
        "template",
        f"The chat template failed: {one_line(str(cause) or type(cause).__name__).rstrip('.')}. "
        f"Choose another with --template, such as --template {_FALLBACK}.",
    )
