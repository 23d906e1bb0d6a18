"""Parses what follows `/variants` and `/compare`."""

import re
from collections.abc import Callable
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.session.comparison import MOST_REPLIES

_USUAL_VARIANTS = 3
_NAME = re.compile(r'"([^"]+)"|([^\s,]+)')
_BEFORE_THE_TEXT = re.compile(r"(?:^|\s)--(?:\s+|$)")


class ComparisonRequest(NamedTuple):
    """The model for each reply. Without `text`, they answer the latest question."""

    models: list[ModelHandle]
    text: str


def parse_variants(typed: str, model: ModelHandle) -> ComparisonRequest:
    """Parse `3`, or `3 Write a haiku`."""
    number, *rest = typed.split(None, 1) or [str(_USUAL_VARIANTS)]
    if number not in map(str, range(2, MOST_REPLIES + 1)):
        problem = f"Give a number from 2 to {MOST_REPLIES}, as in /variants 3."
        raise TermchatError("setting", problem)
    return ComparisonRequest([model] * int(number), "".join(rest).removeprefix("-- "))


def parse_models(typed: str, resolve: Callable[[str], ModelHandle]) -> ComparisonRequest:
    """Parse `qwen gemma`, or `qwen gemma -- Write a haiku`. A name with spaces takes quotes."""
    listed, *text = _BEFORE_THE_TEXT.split(typed, 1)
    names = [quoted or bare for quoted, bare in _NAME.findall(listed)]
    if not 0 < len(names) <= MOST_REPLIES:
        problem = f"Name up to {MOST_REPLIES} models, as in /compare qwen gemma -- your message."
        raise TermchatError("setting", problem)
    return ComparisonRequest([resolve(name) for name in names], "".join(text))
