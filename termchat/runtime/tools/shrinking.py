"""Makes room in the prompt of a long job, at the cost of its oldest results."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.prompt.window import prompt_budget
from termchat.runtime.models.handle import ModelHandle
from termchat.tools.cutting import cut

_GONE = "[This result was removed to make room. Call the tool again if you need it.]"
_SMALLEST = 200


async def fitted(prompt: Prompt, model: ModelHandle, sampling: Sampling) -> Prompt:
    """Shrink a prompt with results until it fits, or as far as it will go."""
    context = model.info.context if model.info else 0
    if not (context and any(message.role == "tool" for message in prompt.messages)):
        return prompt
    for candidate in chain([prompt], smaller(prompt)):
        (size,) = await model.measure([_from_oldest_result(candidate)], sampling)
        if size.tokens <= prompt_budget(context, sampling.max_tokens):
            break
    return candidate


def smaller(prompt: Prompt) -> Iterator[Prompt]:
    """Yield ever smaller prompts. Each step halves something, as each costs a new prefill.

    First the old results go, then the turn's old rounds, and at last the newest results are cut.
    """
    messages = list(prompt.messages)
    newest = max((n for n, m in enumerate(messages) if m.role != "tool"), default=0)
    while old := [n for n in range(newest) if _can_go(messages[n])]:
        for n in old[: (len(old) + 1) // 2]:
            messages[n] = _with_text(messages[n], _GONE).revised(attachments=())
        yield replace(prompt, messages=tuple(messages))
    start = max((n for n, m in enumerate(messages) if m.role == "user"), default=0) + 1
    while rounds := [n for n in range(start, len(messages)) if messages[n].role == "assistant"][1:]:
        del messages[start : rounds[len(rounds) // 2]]
        yield replace(prompt, messages=tuple(messages))
    size = max((len(m.text.encode()) for m in messages[start:] if m.role == "tool"), default=0)
    while (size := size // 2) >= _SMALLEST:
        latest = (_with_text(m, cut(m.text, size)[0]) for m in messages[start:])
        yield replace(prompt, messages=(*messages[:start], *latest))


def _from_oldest_result(prompt: Prompt) -> Prompt:
    """Leave out the turns before any result that can go. Those give way whole, as in any chat."""
    messages = prompt.messages
    oldest = next((n for n, message in enumerate(messages) if _can_go(message)), len(messages))
    start = max((n for n in range(oldest) if messages[n].role == "user"), default=0)
    return replace(prompt, messages=prompt.seen_from(start), whole=True)


def _can_go(message: Message) -> bool:
    return message.role == "tool" and (len(message.text) > len(_GONE) or bool(message.attachments))


def _with_text(message: Message, text: str) -> Message:
    result = message.tool_result
    return message.revised(tool_result=replace(result, text=text)) if result else message
