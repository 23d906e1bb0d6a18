"""Which files of a checkpoint an import reads."""

import re
from collections.abc import Iterable

from termchat.core.errors import TermchatError
from termchat.core.text import one_line

DEFAULT_QUANTISATION = "Q8_0"
QUANTISATIONS = ("Q4_0", "Q4_K_M", "Q5_K_M", "Q6_K", DEFAULT_QUANTISATION)
CONFIG = "config.json"
MODULES = "modules.json"
POOLING = "1_Pooling/config.json"
DESCRIPTIONS = (
    CONFIG,
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    MODULES,
    POOLING,
)
_WEIGHTS = re.compile(r"model(?:-[0-9]+-of-[0-9]+)?\.safetensors")


class UnsupportedError(Exception):
    """A checkpoint cannot be imported. The argument is the reason, as a clause."""


def weight_names(names: Iterable[str]) -> list[str]:
    return sorted(filter(_WEIGHTS.fullmatch, names))


def quantisation_for(source: str, wanted: str) -> str:
    quantisation = wanted.upper() or DEFAULT_QUANTISATION
    if quantisation not in QUANTISATIONS:
        raise TermchatError(
            "download",
            f"{source} has no {one_line(wanted, 80)}: it is a checkpoint, which can be imported "
            f"as {', '.join(QUANTISATIONS)}. Choose one of those, or pull a -GGUF repository.",
        )
    return quantisation


def refusal(source: str, reason: object) -> TermchatError:
    return TermchatError(
        "model",
        f"{source} cannot be imported: {reason}. Pull a ready-made GGUF of it instead; "
        "such repositories' names usually end in -GGUF.",
    )
