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
from termchat.engine.native.library import llama
from termchat.engine.prompt.sandbox import SandboxedTemplate
from termchat.media.decoding import decode_text

_FALLBACK = "chatml"
_LEAST_LIKENESS = 80
_NUL_STAND_IN = "\ufdd1\ufdd1"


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
    """The thinking that led to its calls, which templates keep until the next question."""
    calls: tuple[TemplateCall, ...] = ()
    answers: TemplateCall | None = None


class TemplateInput(NamedTuple):
    messages: Sequence[TemplateMessage]
    tools: Sequence[dict[str, Any]] = ()
    """The tools' definitions, as OpenAI's API writes them."""
    variables: Variables | None = None
    date: datetime | None = None


class Template(Protocol):
    source: str
    """Text in which the template's markers can be looked for."""

    def render(self, given: TemplateInput) -> str:
        """Render the messages, and then whatever opens the assistant's reply."""


class NoTemplate:
    """Joins the messages as they are, so that a base model carries on from the text."""

    source = ""

    def render(self, given: TemplateInput) -> str:
        return "".join(m.content + ("\n\n" if m.role == "system" else "") for m in given.messages)


class BuiltInTemplate:
    """One of the formats that llama.cpp knows by name."""

    def __init__(self, name: str) -> None:
        self._name = name.encode()
        exchange = [TemplateMessage("user", ""), TemplateMessage("assistant", "")]
        self.source = self.render(TemplateInput(exchange))

    def render(self, given: TemplateInput) -> str:
        encoded = [
            (m.role.encode(), m.content.replace("\0", _NUL_STAND_IN).encode(errors="replace"))
            for m in given.messages
        ]
        chat = (llama.llama_chat_message * len(encoded))(*encoded)
        size = llama.llama_chat_apply_template(self._name, chat, len(chat), True, None, 0)
        buffer = ctypes.create_string_buffer(size + 1)
        llama.llama_chat_apply_template(self._name, chat, len(chat), True, buffer, size + 1)
        return buffer.raw[:size].decode(errors="replace").replace(_NUL_STAND_IN, "\0")


class JinjaTemplate:
    """A Jinja template, probed for what it accepts, since some silently drop the rest."""

    def __init__(self, source: str, bos: str, eos: str) -> None:
        self.source = source
        self._tokens = {"bos_token": bos, "eos_token": eos}
        try:
            self._template = SandboxedTemplate(source)
        except Exception as error:
            raise _template_error(error) from error
        question, rule = TemplateMessage("user", "[question]"), TemplateMessage("system", "[rule]")
        self._needs_typed_content = False
        if not self._shows([question]):
            self._needs_typed_content = True
            if question.content not in self._render(TemplateInput([question])):
                raise _template_error("it leaves out the user's message")
        self._takes_system = self._shows([rule, question])
        self._assistant_may_open = self._shows(
            [TemplateMessage("assistant", "[greeting]"), question]
        )

    def render(self, given: TemplateInput) -> str:
        system = [m for m in given.messages if m.role == "system"]
        turns = [m for m in given.messages if m.role != "system"]
        folded = bool(system) and not self._takes_system
        if not turns or (turns[0].role != "user" and (folded or not self._assistant_may_open)):
            turns.insert(0, TemplateMessage("user", ""))
        if folded:
            turns[0] = TemplateMessage("user", f"{system.pop().content}\n\n{turns[0].content}")
        return self._render(given._replace(messages=system + turns))

    def _shows(self, messages: list[TemplateMessage]) -> bool:
        try:
            text = self._render(TemplateInput(messages))
        except TermchatError:
            return False
        return all(message.content in text for message in messages)

    def _render(self, given: TemplateInput) -> str:
        try:
            return self._template.render(
                messages=list(map(self._entry, given.messages)),
                add_generation_prompt=True,
                strftime_now=(given.date or datetime.now()).strftime,
                **self._tokens,
                **(given.variables or {}),
                **({"tools": given.tools} if given.tools else {}),
            )
        except Exception as error:  # a template is a program, and may fail in any way
            raise _template_error(error) from error

    def _entry(self, message: TemplateMessage) -> dict[str, Any]:
        text = message.content
        content = [{"type": "text", "text": text}] if self._needs_typed_content else text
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
    """Return the format nearest by edit distance to the model's name, or else its architecture."""

    def plain(text: str) -> str:
        return re.sub("[^a-z0-9]", "", text.lower())

    def likeness(name: str) -> tuple[float, int]:
        model, ours = plain(model_name), plain(name)
        within = fuzz.partial_ratio if len(model) >= len(ours) else fuzz.ratio
        return max(within(ours, model), 0.9 * fuzz.ratio(ours, plain(architecture))), len(ours)

    best = max(built_in_names(), key=likeness)
    return best if likeness(best)[0] >= _LEAST_LIKENESS else _FALLBACK


def chosen_template(choice: str, bos: str, eos: str) -> Template:
    """Return the template that `--template` names."""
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
