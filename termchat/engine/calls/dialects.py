"""The table of the ways in which families of models write a tool call.

One row drives the parser, the grammar and the writer. Its white space is what the family's template
writes: the grammar makes a model write it, so that the next round finds the call in the cache.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

Shape = Literal["object", "json", "tagged", "gemma", "python"]
"""`object` has the name and the arguments in one JSON object; `json` has the name before it."""

SLOT = re.compile(r"(\$[a-z]+)")
FREE_SLOTS = {
    "$number": ("[0-9]{1,4}", "0"),
    "$id": (r"(?:\[CALL_ID\][0-9A-Za-z]{9})?", ""),
    "$space": (" ?", ""),
    "$channel": (r"(?:<\|channel\|>(?:commentary|analysis))?", ""),
    "$format": (r"(?: ?<\|constrain\|>json| json)?", " json"),
}
"""What a model may fill in as it likes: the pattern for each, and an example."""


@dataclass(frozen=True)
class CallForm:
    """A block is `opener`, `lead`, calls with `between` between them, and `closer`.

    A call is `head`, its arguments and `tail`. `$name` stands for the tool's name.
    """

    shape: Shape
    opener: str
    lead: str = ""
    head: str = "$name"
    tail: str = ""
    closer: str = ""
    between: str | None = None
    """The text between two calls, or None where a block holds only one."""
    key: str = ""
    """What precedes a tagged value, with `$key`, and perhaps `$string` or `$type`."""
    value_end: str = ""
    bare: bool = False
    """Whether the opener is ordinary text, which counts only as an answer's start, with a name."""


@dataclass(frozen=True)
class CallDialect:
    forms: tuple[CallForm, ...]
    """The template's form first, and then others that models are known to write."""
    repeats: bool = False
    """Whether several calls take a block each."""
    noise: tuple[str, ...] = ()
    """Markers around an answer, which are no part of it."""
    call_id: str = ""
    """What the template expects as a call's id, if not nine letters and digits."""
    needs_properties: bool = False
    """Whether the template fails on a tool whose schema has no `properties`."""

    @property
    def several(self) -> bool:
        """Whether one reply can hold several calls."""
        return self.repeats or self.forms[0].between is not None

    def id_of(self, name: str, index: int) -> str:
        """Return the id that a template gets for the call at this place in the prompt."""
        return fill_slots(self.call_id, name=name, index=str(index)) or f"{index:09}"

    @property
    def markup(self) -> str:
        """Text in which each of its markers can be looked for."""
        texts = [str(value) for form in self.forms for value in vars(form).values()]
        free = [pattern.replace("\\", "") for pattern, _ in FREE_SLOTS.values()]
        return "\n".join([*texts, *self.noise, *free, GEMMA_QUOTE])


def fill_slots(text: str, **slots: str) -> str:
    """Fill in a row's text, giving each free slot its example."""
    return expand_slots(text, str, lambda slot: FREE_SLOTS[slot][1], **slots)


def expand_slots(
    text: str, plain: Callable[[str], str], free: Callable[[str], str], **slots: str
) -> str:
    """Fill in a row's text, applying `plain` to its fixed parts and `free` to its free slots."""
    parts = enumerate(SLOT.split(text))
    return "".join(
        (free(part) if part in FREE_SLOTS else slots[part[1:]]) if index % 2 else plain(part)
        for index, part in parts
    )


def _dialect(form: CallForm, *others: CallForm, repeats: bool = False) -> CallDialect:
    return CallDialect((form, *others), repeats)


def _object_form(opener: str, lead: str, closer: str, between: str | None = None) -> CallForm:
    head = '{"name": "$name", "arguments": '
    return CallForm("object", opener, lead, head, "}", closer, between)


def _dsml(block: str, gap: str = "") -> CallDialect:
    mark = f"｜DSML｜{gap}"
    form = CallForm(
        "tagged", f"<{mark}{block}>", "\n", f'<{mark}invoke name="$name">\n', f"</{mark}invoke>",
        f"\n</{mark}{block}>", "\n",
        f'<{mark}parameter name="$key" string="$string">', f"</{mark}parameter>\n",
    )  # fmt: skip
    return _dialect(form)


GEMMA_QUOTE = '<|"|>'

# fmt: off
_QWEN = CallForm(
    "tagged", "<tool_call>", "\n", "<function=$name>\n", "</function>", "\n</tool_call>",
    key="<parameter=$key>\n", value_end="\n</parameter>\n")
_GLM = CallForm(
    "tagged", "<tool_call>", closer="</tool_call>",
    key="<arg_key>$key</arg_key><arg_value>", value_end="</arg_value>")
_LLAMA = CallForm("object", "", head='{"name": "$name", "parameters": ', tail="}", bare=True)
_PYTHON = CallForm("python", "", "[", "$name(", ")", "]", ", ", bare=True)
_HARMONY = CallForm(
    "json", "<|channel|>commentary to=", head="functions.$name$channel$format<|message|>")
_DEEPSEEK = CallForm(
    "json", "<｜tool▁calls▁begin｜>", "", "<｜tool▁call▁begin｜>$name<｜tool▁sep｜>",
    "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>", "")

DIALECTS = {
    "qwen": _dialect(_QWEN, replace(_QWEN, opener="<function=", lead="", head="$name>\n"),
                 repeats=True),
    "gemma": _dialect(CallForm("gemma", "<|tool_call>", "", "call:$name{", "}", "<tool_call|>"),
                  repeats=True),
    "hermes": _dialect(_object_form("<tool_call>", "\n", "\n</tool_call>"), repeats=True),
    "prompted": _dialect(_object_form("<tool_call>", "[", "]</tool_call>", ", ")),
    "glm-4.7": _dialect(_GLM, repeats=True),
    "glm-4.5": _dialect(replace(_GLM, head="$name\n", key="<arg_key>$key</arg_key>\n<arg_value>",
                            value_end="</arg_value>\n"), repeats=True),
    "mistral": _dialect(CallForm("json", "[TOOL_CALLS]", head="$name$id[ARGS]"), repeats=True),
    "mistral-list": _dialect(_object_form("[TOOL_CALLS]", "$space[", "]", ", ")),
    "harmony": CallDialect(
        (_HARMONY,
         replace(_HARMONY, opener="<|channel|>analysis to="),
         replace(_HARMONY, opener="<|start|>assistant to="),
         replace(_HARMONY, opener="to=", bare=True)),
        noise=("<|call|>", "<|end|>")),
    "deepseek-3.1": _dialect(_DEEPSEEK),
    "deepseek-3": _dialect(replace(
        _DEEPSEEK, head="<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n",
        tail="\n```<｜tool▁call▁end｜>", between="\n")),
    "deepseek-3.2": _dsml("function_calls"),
    "deepseek-4": _dsml("tool_calls"),
    "deepseek-4.1": _dsml("calls", " "),
    "kimi-2": CallDialect(
        (CallForm("json", "<|tool_calls_section_begin|>", "",
                  "<|tool_call_begin|>functions.$name:$number<|tool_call_argument_begin|>",
                  "<|tool_call_end|>", "<|tool_calls_section_end|>", ""),),
        call_id="functions.$name:$index"),
    "kimi-3": CallDialect(
        (CallForm("tagged", "<|close|>response<|sep|><|open|>tools<|sep|>", "",
                  '<|open|>call tool="$name" index="$number"<|sep|>', "<|close|>call<|sep|>",
                  "<|close|>tools<|sep|>", "",
                  '<|open|>argument key="$key" type="$type"<|sep|>', "<|close|>argument<|sep|>"),),
        noise=("<|close|>response<|sep|>", "<|close|>message<|sep|>")),
    "lfm": _dialect(replace(
        _PYTHON, opener="<|tool_call_start|>", closer="]<|tool_call_end|>", bare=False)),
    "llama-3": _dialect(_LLAMA, replace(_LLAMA, opener="<|python_tag|>", bare=False),
                    replace(_LLAMA, head='{"type": "function", "name": "$name", "parameters": ')),
    "llama-4": _dialect(_PYTHON, replace(
        _PYTHON, opener="<|python_start|>", closer="]<|python_end|>", bare=False)),
    "nemotron-2": _dialect(_object_form("<TOOLCALL>", "[", "]</TOOLCALL>", ", ")),
    "apriel": _dialect(_object_form("<tool_calls>", "[", "]</tool_calls>", ", ")),
    "seed": CallDialect(
        (replace(_QWEN, opener="<seed:tool_call>", closer="\n</seed:tool_call>",
                 key="<parameter=$key>", value_end="</parameter>\n"),),
        repeats=True, needs_properties=True),
    "minimax-2": _dialect(CallForm(
        "tagged", "<minimax:tool_call>", "\n", '<invoke name="$name">\n', "</invoke>",
        "\n</minimax:tool_call>", "\n", '<parameter name="$key">', "</parameter>\n")),
}
# fmt: on
PROMPTED = DIALECTS["prompted"]
"""The dialect that the system prompt teaches to a model whose template has no calls."""
