"""Guesses the size of a prompt, since servers share no way to count its tokens."""

import re
import string

from termchat.core.message import Message, Usage
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptSize
from termchat.media.layout import lay_out

_PER_MESSAGE, _PER_IMAGE = 16, 1000
_PER_LETTER, _PER_SYMBOL, _PER_NON_ASCII_BYTE = 0.22, 0.8, 0.35
_LETTERS = (string.ascii_letters + " ").encode()
_NON_ASCII = bytes(range(128, 256))
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|\d{1,3}|[^\W\d_][^\s\d\u3040-\u9fff]{0,15}")
"""A stretch of text that takes at least one token, whatever the tokenizer."""
_LEAST_SHARE, _FEWEST_WORDS = 0.8, 200


def estimate_size(prompt: Prompt, context: int = 0) -> PromptSize:
    """Guess the size of the newest messages that fit in `context`, or of all if that is 0."""
    tokens, messages = _PER_MESSAGE + _text_tokens(prompt.system), prompt.messages
    tokens += sum(_text_tokens(f"{t.name} {t.description} {t.parameters}") for t in prompt.tools)
    for start in reversed(range(len(messages))):
        size = _message_tokens(messages[start])
        if 0 < context < tokens + size and not prompt.whole and start < len(messages) - 1:
            return PromptSize(tokens, start + 1)
        tokens += size
    return PromptSize(tokens, 0)


def is_far_below(usage: Usage, prompt: Prompt) -> bool:
    """Whether a server counted fewer tokens than any tokenizer would make of the prompt.

    The estimate cannot tell: it is several times too high for ruled lines or deep indentation.
    """
    read, cached = usage.prompt_tokens, usage.cached_tokens
    read += cached if cached > read else 0  # some servers count the two apart
    parts = [prompt.system, *(part for message in prompt.messages for part in lay_out(message))]
    words = sum(1 for part in parts if isinstance(part, str) for _ in _WORD.finditer(part))
    return words >= _FEWEST_WORDS and 0 < read < words * _LEAST_SHARE


def _message_tokens(message: Message) -> int:
    parts = [*lay_out(message), *(call.name + call.arguments for call in message.tool_calls)]
    parts += [message.thinking] if message.tool_calls else []
    return _PER_MESSAGE + sum(_text_tokens(p) if isinstance(p, str) else _PER_IMAGE for p in parts)


def _text_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    others = data.translate(None, _LETTERS)
    symbols = len(others.translate(None, _NON_ASCII))
    letters, non_ascii = len(data) - len(others), len(others) - symbols
    return round(letters * _PER_LETTER + symbols * _PER_SYMBOL + non_ascii * _PER_NON_ASCII_BYTE)
