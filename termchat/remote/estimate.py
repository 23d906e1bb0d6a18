"""Guesses the size of a prompt, since servers share no way to count its tokens."""

import string

from termchat.core.message import Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import PromptSize
from termchat.media.layout import lay_out

_PER_MESSAGE, _PER_IMAGE = 16, 1000
_PER_LETTER, _PER_SIGN, _PER_FOREIGN_BYTE = 0.22, 0.8, 0.35
_LETTERS = (string.ascii_letters + " ").encode()
_FOREIGN = bytes(range(128, 256))


def estimate(prompt: Prompt, context: int) -> PromptSize:
    """Of the newest messages that would fit in `context`, or of all where that is 0."""
    tokens, messages = _PER_MESSAGE + _text_tokens(prompt.system), prompt.messages
    tokens += sum(_text_tokens(f"{t.name} {t.description} {t.parameters}") for t in prompt.tools)
    for start in reversed(range(len(messages))):
        size = _message_tokens(messages[start])
        if 0 < context < tokens + size and not prompt.whole and start < len(messages) - 1:
            return PromptSize(tokens, start + 1)
        tokens += size
    return PromptSize(tokens, 0)


def _message_tokens(message: Message) -> int:
    parts = [*lay_out(message), *(call.name + call.arguments for call in message.tool_calls)]
    return _PER_MESSAGE + sum(_text_tokens(p) if isinstance(p, str) else _PER_IMAGE for p in parts)


def _text_tokens(text: str) -> int:
    data = text.encode(errors="replace")
    others = data.translate(None, _LETTERS)
    signs = len(others.translate(None, _FOREIGN))
    letters, foreign = len(data) - len(others), len(others) - signs
    return round(letters * _PER_LETTER + signs * _PER_SIGN + foreign * _PER_FOREIGN_BYTE)
