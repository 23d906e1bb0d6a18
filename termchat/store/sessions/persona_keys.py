"""Reads what a persona gives a session file: its name, and the names of its toolsets."""

import re
from typing import Any

from termchat.core.text import normal_key
from termchat.store.entry import listed

_NAME = re.compile(r"\w[\w-]{0,63}")


def toolset_names(raw: object) -> tuple[str, ...] | None:
    """From a list, or from one text with commas. None if it holds anything but names."""
    if not all(isinstance(item, str) for item in listed(raw)):
        return None
    names = [name.strip() for item in listed(raw) for name in item.split(",") if name.strip()]
    return tuple(dict.fromkeys(names)) if all(map(_NAME.fullmatch, names)) else None


def take_persona(extra: dict[str, Any]) -> dict[str, Any]:
    """Move `persona` and `tools` out of a file's other keys.

    The first release let a file hold anything under these names, so other values stay unknown keys.
    """
    taken: dict[str, Any] = {}
    for key, value in list(extra.items()):
        name = normal_key(key)
        if name == "persona" and isinstance(value, str):
            taken[name] = extra.pop(key)
        elif name == "tools" and (tools := toolset_names(value)) is not None:
            taken[name] = tools
            del extra[key]
    return taken
