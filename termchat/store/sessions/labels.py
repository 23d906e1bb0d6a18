"""A conversation's pin and tags, as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.parameters import parse_truth
from termchat.core.text import normal_key, one_line, valid_unicode
from termchat.store.entry import listed

MAX_TAG_LENGTH = 40
MAX_LENGTH = 60
UNTITLED = "Untitled"
_LOOKED_AT = 4000
_CODE_BLOCK = re.compile(r"(?ms)^```[^\n]*\n(.*?)(?:^```|\Z)")
_MARKS = re.compile(r"(?m)\[img-[0-9]+\]|^[ \t]*(?:#+|>+|[-*])[ \t]")
_SENTENCE = re.compile(r".{20,}?(?:[?!](?= )|(?<=\w\w)(?<!\b[A-Z][a-z])\.(?= [^a-z])|[。？！])")
_BETWEEN_TAGS = re.compile(r"[\s,;，、]+")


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


def typed_tags(text: str) -> tuple[str, ...]:
    """The tags in `work, #Home travel`."""
    tags = _normal(_BETWEEN_TAGS.split(text))
    if long := next((tag for tag in tags if len(tag) > MAX_TAG_LENGTH), None):
        problem = f"The tag {one_line(long, MAX_TAG_LENGTH)} is over {MAX_TAG_LENGTH} characters."
        raise TermchatError("session", f"{problem} Shorten it.")
    return tags


def shown_tags(tags: Iterable[str]) -> str:
    return " ".join(f"#{one_line(tag)}" for tag in tags)


def take_labels(extra: dict[str, Any]) -> dict[str, Any]:
    """Move `pinned` and `tags` out of a file's other keys.

    The first release let a file hold anything under these names, so other values stay unknown keys.
    """
    labels: dict[str, Any] = {}
    for key, value in list(extra.items()):
        name = normal_key(key)
        if name == "pinned" and (truth := parse_truth(value)) is not None:
            labels[name] = truth
        elif name == "tags" and all(type(tag) in (str, int) for tag in listed(value)):
            labels[name] = _normal(tag for item in listed(value) for tag in str(item).split(","))
        else:
            continue
        del extra[key]
    return labels


def _normal(tags: Iterable[str]) -> tuple[str, ...]:
    """Each once, as one word in lower case."""
    words = ("-".join(valid_unicode(tag).lower().split()).lstrip("#") for tag in tags)
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", word) for word in words if word))
