"""Parses `--lora FILE[:SCALE]`, and checks a LoRA adapter against its model."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.core.text import one_line
from termchat.models.gguf.header import Header, read_header

_SCALED = re.compile(r"(.+):\s*([-+]?(?:[0-9]{1,6}[.,]?[0-9]*|[.,][0-9]+))\s*")


class Adapter(NamedTuple):
    path: Path
    scale: float


def adapters_in(options: LoadOptions) -> list[Adapter]:
    return [_parse_adapter(text) for text in options.lora]


def adapter_bytes(options: LoadOptions) -> int:
    """Sum the sizes of the adapters. A missing file is reported later, when the model loads."""
    total = 0
    for adapter in adapters_in(options):
        with suppress(OSError, ValueError):
            total += adapter.path.stat().st_size
    return total


def check_adapter(path: Path, model: Header) -> None:
    header = read_header(path)
    if header.text("adapter.type") != "lora":
        raise TermchatError(
            "model",
            f"{path} is not a LoRA adapter. Give --lora a GGUF file that llama.cpp's "
            "convert_lora_to_gguf.py has made.",
        )
    if header.architecture != model.architecture:
        raise TermchatError(
            "model",
            f"{path} adapts a {one_line(header.architecture, 40)} model, but this one is "
            f"{one_line(model.architecture, 40)}. Choose the model that it was trained on.",
        )
    if header.metadata.get("adapter.alora.invocation_tokens"):
        raise TermchatError(
            "model",
            f"{path} is an activated LoRA, which must apply to only a part of the prompt. "
            "termchat cannot do that, so choose an ordinary adapter.",
        )


def _parse_adapter(text: str) -> Adapter:
    # Unlike pathlib, os.path raises nothing for a name that is too long, or an unknown `~user`.
    name, scale = os.path.expanduser(text), 1.0  # noqa: PTH111
    if (scaled := _SCALED.fullmatch(name)) and not os.path.isfile(name):  # noqa: PTH113
        name, scale = scaled[1], float(scaled[2].replace(",", "."))
    return Adapter(Path(name), scale)
