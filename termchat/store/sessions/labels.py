"""A conversation's title and tags."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, Message
from termchat.core.text import one_line, valid_unicode

_LONGEST_TAG = 40
_LONGEST_TITLE = 60
_TITLE_SOURCE_LENGTH = 4000
_CODE_BLOCK = re.compile(r"(?ms)^```[^\n]*\n(.*?)(?:^```|\Z)")
_MARKS = re.compile(r"(?m)\[img-[0-9]+\]|^[ \t]*(?:#+|>+|[-*])[ \t]")
_SENTENCE = re.compile(r".{20,}?(?:[?!](?= )|(?<=\w\w)(?<!\b[A-Z][a-z])\.(?= [^a-z])|[。？！])")
_BETWEEN_TAGS = re.compile(r"[\s,;，、]+")


def typed_title(text: str) -> str:
    if not (title := valid_unicode(" ".join(text.split()))):
        raise TermchatError("session", "A title cannot be empty. Give it at least a word.")
    return title


def title_of(conversation: Conversation) -> str:
    """Return the title, or make one, since a typed file need not have any."""
    first = next(iter(conversation.messages.values()), Message())
    return conversation.title or automatic_title(first)


def automatic_title(message: Message) -> str:
    """Return the message's first sentence, passing over code, or else its attachments' names."""
    text = _MARKS.sub("", message.text.lstrip()[:_TITLE_SOURCE_LENGTH])
    text = _without_paths(text, message.attachments)
    prose = _CODE_BLOCK.sub("", text).strip() or _CODE_BLOCK.sub(r"\1", text)
    line = one_line(prose, 2 * _LONGEST_TITLE)
    line = line or one_line(", ".join(item.name for item in message.attachments))
    if sentence := _SENTENCE.match(line):
        line = sentence[0].removesuffix(".")
    if len(line) <= _LONGEST_TITLE:
        return line or "Untitled"
    words = line[:_LONGEST_TITLE].rpartition(" ")[0]
    return (words if len(words) > _LONGEST_TITLE // 2 else line[: _LONGEST_TITLE - 1]).rstrip(
        ",;:"
    ) + "…"


def _without_paths(text: str, files: Sequence[Attachment]) -> str:
    """Take out the paths that `@` has left. One that a sentence needs is cut to its last part."""
    names = {file.name: last for file in files if (last := PurePosixPath(file.name).name)}
    for name, last in names.items():
        folder = "/" * name.endswith("/")
        spellings = rf"{re.escape(name)}|(?:\S*/)?{re.escape(last + folder)}"
        path = rf"(?<!\S)(?:{spellings})(?::\S*\w-?)?"
        text = re.sub(rf"\A\s*{path}(?:\s+|\Z)|(?<=[.?!]\s){path}(?!\S)", "", text)
        text = re.sub(rf"{path}(?: (?=[,.;?!])|(?![\w/]))", last.replace("\\", r"\\"), text)
    return text


def typed_tags(text: str) -> tuple[str, ...]:
    """Split text such as `work, #Home travel` into tags."""
    tags = normal_tags(_BETWEEN_TAGS.split(text))
    if long := next((tag for tag in tags if len(tag) > _LONGEST_TAG), None):
        problem = f"The tag {one_line(long, _LONGEST_TAG)} is over {_LONGEST_TAG} characters."
        raise TermchatError("session", f"{problem} Shorten it.")
    return tags


def shown_tags(tags: Iterable[str]) -> str:
    return " ".join(f"#{one_line(tag)}" for tag in tags)


def normal_tags(tags: Iterable[str]) -> tuple[str, ...]:
    """Return each tag once, as one word in lower case."""
    words = ("-".join(valid_unicode(tag).lower().split()).lstrip("#") for tag in tags)
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", word) for word in words if word))
