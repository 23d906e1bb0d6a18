"""Writes a prompt's turns as OpenAI-style messages."""

import base64
import functools
import io
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from termchat.core.prompt import File, Turn
from termchat.media.parts import turn_parts

_MAX_PIXELS = 2**21  # vision models scale down to this or less; the rest would only be upload


def messages_for(system: str, turns: Sequence[Turn], *, vision: bool) -> list[dict[str, Any]]:
    """Without `vision`, an image is there by its name alone."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    # Many templates demand alternating roles, and none minds them.
    for role, run in groupby(turns, key=lambda turn: turn.role):
        parts = [part for turn in run for part in ("\n\n", *turn_parts(turn))][1:]
        if not vision:
            parts = [p if isinstance(p, str) else f"[image: {p.name}]\n" for p in parts]
        messages.append({"role": role, "content": _content(parts)})
    if turns[-1].thinking:
        messages[-1]["reasoning_content"] = turns[-1].thinking
    return messages


def _content(parts: list[str | File]) -> str | list[dict[str, Any]]:
    if not any(isinstance(part, File) for part in parts):
        return "".join(map(str, parts))  # the one form that every server takes
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": _data_url(part)}}
        for part in parts
    ]


@functools.lru_cache(maxsize=32)  # each turn sends them all again; a path is named by its content
def _data_url(image: File) -> str:
    """Decoded and written anew, so that it is upright, and leaves its metadata here."""
    from termchat.media.images import load_image

    picture, encoded = load_image(image, _MAX_PIXELS), io.BytesIO()
    picture.info.clear()
    picture.save(encoded, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
