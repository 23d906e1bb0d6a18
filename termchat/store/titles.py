"""Names a conversation after its first message."""

import re

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.text import one_line, valid_unicode

MAX_LENGTH = 60
UNTITLED = "Untitled"
_LOOKED_AT = 4000
_CODE_BLOCK = re.compile(r"(?ms)^```[^\n]*\n(.*?)(?:^```|\Z)")
_MARKS = re.compile(r"(?m)\[img-[0-9]+\]|^[ \t]*(?:#+|>+|[-*])[ \t]")
_SENTENCE = re.compile(r".{20,}?(?:[?!](?= )|(?<=\w\w)(?<!\b[A-Z][a-z])\.(?= [^a-z])|[。？！])")


def typed_title(text: str) -> str:
    if not (title := valid_unicode(" ".join(text.split()))):
        raise TermchatError("session", "A title cannot be empty. Give it at least a word.")
    return title


def automatic_title(message: Message) -> str:
    """Its first sentence, passing over code if there is prose; else its attachments' names."""
    text = _MARKS.sub("", message.text.lstrip()[:_LOOKED_AT])
    prose = _CODE_BLOCK.sub("", text).strip() or _CODE_BLOCK.sub(r"\1", text)
    line = one_line(prose, 2 * MAX_LENGTH)
    line = line or one_line(", ".join(item.name for item in message.attachments))
    if sentence := _SENTENCE.match(line):
        line = sentence[0].removesuffix(".")
    if len(line) <= MAX_LENGTH:
        return line or UNTITLED
    words = line[:MAX_LENGTH].rpartition(" ")[0]
    return (words if len(words) > MAX_LENGTH // 2 else line[: MAX_LENGTH - 1]).rstrip(",;:") + "…"
