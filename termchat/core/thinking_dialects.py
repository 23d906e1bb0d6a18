"""The table of the ways in which families of models mark their thinking, and are told to think."""

from collections.abc import Mapping
from dataclasses import dataclass, field

EFFORTS = ("low", "medium", "high", "max")


@dataclass(frozen=True, eq=False)
class ThinkingDialect:
    """A reply is `opener`, the thinking, `closer`, `gap`, `direct`, the answer and `ending`."""

    mark: str
    """Text by which its templates are known."""
    opener: str
    closer: str
    gap: str = ""
    """What follows the closer, whether an answer or a call comes next."""
    direct: str = ""
    """What precedes an answer in words, with or without thinking before it."""
    ending: tuple[str, ...] = ()
    padding: tuple[str, str] = ("", "")
    """The white space that the model writes after the opener, and before the closer."""
    on: Mapping[str, object] = field(default_factory=dict)
    off: Mapping[str, object] = field(default_factory=dict)
    """The variables that switch thinking in its template, beside the usual two."""
    effort_variable: str = "reasoning_effort"
    efforts: tuple[str, ...] = EFFORTS
    """What its template takes in place of each of `EFFORTS`."""
    common_words: bool = False
    """Whether another model may write these markers as ordinary text."""

    def variables(self, think: bool | None, effort: str) -> dict[str, object]:
        """Return the template's variables. By default thinking is on, as in llama-server."""
        if think is False:
            return {"enable_thinking": False, "thinking": False, **self.off}
        variables: dict[str, object] = {"enable_thinking": True}
        if think or effort in EFFORTS:
            variables |= {"thinking": True, **self.on}
        if effort in EFFORTS:
            variables[self.effort_variable] = self.efforts[EFFORTS.index(effort)]
        return variables

    def is_open(self, prompt: str) -> bool:
        """Whether a rendered prompt ends inside a thinking block."""
        return prompt.rstrip().endswith(self.opener.strip())

    def resume(self, prompt: str, thinking: str, answer: str) -> str:
        """Return the text to append to `prompt`, so that the model carries on with a reply."""
        opened = self.is_open(prompt)
        if not thinking and not opened:
            # After `Assistant:` a model writes a space, which is not kept with the reply.
            return (" " if prompt.endswith(":") else self.direct) + answer
        start = thinking if opened else self.opener + self.padding[0] + thinking
        return start + self.close + self.gap + self.direct + answer if answer else start

    @property
    def close(self) -> str:
        return self.padding[1] + self.closer

    @property
    def markers(self) -> tuple[str, ...]:
        texts = (self.opener, self.closer, self.gap, self.direct, *self.ending)
        return tuple(text.strip() for text in texts if text.strip())


_LINES = ("\n", "\n")
_THREE_EFFORTS = ("low", "medium", "high", "high")

# fmt: off
TAGS = ThinkingDialect("think>", "<think>", "</think>", "\n\n", padding=_LINES)
GEMMA = ThinkingDialect("<|channel>", "<|channel>thought", "<channel|>", padding=_LINES)
HARMONY = ThinkingDialect(
    "<|channel|>", "<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant",
    "<|channel|>final<|message|>", off={"reasoning_effort": "low"}, efforts=_THREE_EFFORTS)
DIALECTS = {
    "gpt-oss": HARMONY,
    "gemma": GEMMA,
    "mistral": ThinkingDialect("[THINK]", "[THINK]", "[/THINK]"),
    "kimi-3": ThinkingDialect(
        "<|open|>", "<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>",
        ending=("<|close|>response<|sep|>", "<|close|>message<|sep|>"),
        effort_variable="thinking_effort", efforts=("low", "high", "high", "max")),
    "hunyuan": ThinkingDialect(
        "<think{}>", "<think:opensource>", "</think:opensource>",
        on={"reasoning_effort": "high"}, efforts=("low", "high", "high", "high")),
    "seed": ThinkingDialect(
        "<seed:think>", "<seed:think>", "</seed:think>", off={"thinking_budget": 0}),
    "minimax-3": ThinkingDialect(
        "<mm:think>", "<mm:think>", "</mm:think>",
        on={"thinking_mode": "enabled"}, off={"thinking_mode": "disabled"}),
    "apertus": ThinkingDialect("<|inner_prefix|>", "<|inner_prefix|>", "<|inner_suffix|>"),
    "cohere-2": ThinkingDialect(
        "<|START_TEXT|>", "<|START_THINKING|>", "<|END_THINKING|>", direct="<|START_TEXT|>",
        ending=("<|END_TEXT|>",), off={"reasoning_effort": "none"}),
    "command-r": ThinkingDialect(
        "<|START_THINKING|>", "<|START_THINKING|>", "<|END_THINKING|>",
        direct="<|START_RESPONSE|>", ending=("<|END_RESPONSE|>",)),
    "solar": ThinkingDialect(
        "<|begin|>assistant", "<|think|>", "<|end|>", "<|begin|>assistant", "<|content|>",
        off={"reasoning_effort": "low"}, efforts=_THREE_EFFORTS),
    "muse": ThinkingDialect(
        "to=self<|message|>", " to=self<|message|>", "<|eom|>", "<|start|>assistant",
        " to=user<|message|>", off={"reasoning_strength": "low"},
        effort_variable="reasoning_strength", efforts=_THREE_EFFORTS, common_words=True),
    "apriel": ThinkingDialect(
        "[BEGIN FINAL RESPONSE]", "Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]", "\n",
        ending=("[END FINAL RESPONSE]", "\n<|end|>"), padding=_LINES, common_words=True),
    "granite": ThinkingDialect(
        "<response></response>", "<think>", "</think>", "<response>", ending=("</response>",),
        common_words=True),
    "smollm3": ThinkingDialect("Reasoning Mode: ", "<think>", "</think>", "\n", padding=_LINES),
    "tags": TAGS,
}
"""A template's dialect is the first whose mark is in it."""
# fmt: on
MARKERS = tuple({marker: None for each in DIALECTS.values() for marker in each.markers})


def dialect_of(template: str) -> ThinkingDialect:
    return next((each for each in DIALECTS.values() if each.mark in template), TAGS)


def thinks(template: str) -> bool:
    return dialect_of(template).mark in template or "enable_thinking" in template
