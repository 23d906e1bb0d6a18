"""Shortens a prompt whose client would rather lose part of it than be refused."""

from dataclasses import replace

from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.engine.prompt.window import prompt_budget
from termchat.runtime.models.handle import ModelHandle

_GAP = "\n[...]\n"
_SHORTEST = 64
_LEAST_STEP = 0.9


async def truncated(prompt: Prompt, model: ModelHandle, sampling: Sampling) -> Prompt:
    """Let the engine leave out the oldest turns of a prompt that does not fit.

    If the last turn alone is too long, cut the middle out of the longest messages as well.
    """
    context = (await model.load()).context
    [size] = await model.measure([prompt], sampling)
    if size.tokens <= context:
        return prompt
    shorter, budget = replace(prompt, whole=False), prompt_budget(context, sampling.max_tokens)
    limit = max(len(message.text) for message in prompt.messages)
    while limit > _SHORTEST:
        [size] = await model.measure([shorter], sampling)
        if size.tokens <= budget:
            break
        limit = max(_SHORTEST, int(limit * min(_LEAST_STEP, budget / size.tokens)))
        shorter = replace(shorter, messages=tuple(_cut(each, limit) for each in prompt.messages))
    return shorter


def _cut(message: Message, limit: int) -> Message:
    text, half = message.text, limit // 2
    return message.revised(text=text[:half] + _GAP + text[-half:]) if len(text) > limit else message
