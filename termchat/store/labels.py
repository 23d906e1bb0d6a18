"""A conversation's pin and tags, as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from termchat.core.errors import TermchatError
from termchat.core.parameters import parse_truth
from termchat.core.text import normal_key, one_line, valid_unicode
from termchat.store.entry import listed

MAX_TAG_LENGTH = 40
_BETWEEN_TAGS = re.compile(r"[\s,;，、]+")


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
