"""The models offered to someone who has none."""

from dataclasses import dataclass
from typing import Literal

from termchat.models.memory.fit import rough_estimate, verdict
from termchat.models.memory.free import FreeMemory

Ability = Literal["sees", "thinks", "tools"]

_ALL: tuple[Ability, ...] = ("sees", "thinks", "tools")
_MB, _GB = 10**6, 10**9
_LARGEST_FOR_CPU = 4 * _GB


@dataclass(frozen=True)
class Starter:
    """A model that the picker suggests downloading."""

    reference: str
    description: str
    size: int
    """About how many bytes it downloads."""
    abilities: tuple[Ability, ...] = ()
    converted: int = 0
    """About how many bytes are kept, if the download is a checkpoint to convert."""


STARTERS = (
    Starter("unsloth/Qwen3.5-9B-GGUF:Q4_K_M", "The ablest; best with a GPU", int(6.6 * _GB), _ALL),
    Starter("unsloth/Qwen3.5-4B-GGUF:Q4_K_M", "The usual choice", int(3.4 * _GB), _ALL),
    Starter("ggml-org/gemma-4-E2B-it-GGUF:Q4_0", "Quick for its size", int(3.4 * _GB), _ALL),
    Starter("unsloth/Qwen3.5-2B-GGUF:Q4_K_M", "For small or slow machines", int(1.9 * _GB), _ALL),
    Starter(
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "A quick try, with images",
        517 * _MB,
        ("sees",),
        365 * _MB,
    ),
    Starter(
        "ibm-granite/granite-4.0-350m", "A quick try, with tools", 712 * _MB, ("tools",), 378 * _MB
    ),
    Starter(
        "HuggingFaceTB/SmolLM2-360M-Instruct", "A quick try, text only", 726 * _MB, (), 386 * _MB
    ),
)
"""The ablest comes first, so that the next one is the fallback for each."""
EMBEDDER = Starter(
    "ibm-granite/granite-embedding-107m-multilingual",
    "searches documents by meaning",
    223 * _MB,
    converted=121 * _MB,
)
"""The recommended embedding model, which comes with any of the starters."""


def is_starter(name: str) -> bool:
    """Tell whether a model is one of the starters, in any quantisation."""
    repositories = (starter.reference.partition(":")[0].casefold() for starter in STARTERS)
    return name.partition(":")[0].casefold() in repositories


def best_starter(memory: FreeMemory) -> Starter:
    """Choose the ablest starter that fits. A large one must fit the GPU: a CPU would crawl."""
    for starter in STARTERS:
        room = FreeMemory(0, memory.vram) if starter.size > _LARGEST_FOR_CPU else memory
        if verdict(rough_estimate(starter.size), room) == "fits":
            return starter
    return min(STARTERS, key=lambda starter: starter.size)
