"""What a GGUF file's name says about it."""

import re
from functools import lru_cache
from pathlib import Path

from termchat.models.gguf import quantisations

_SHARD = re.compile(r"-([0-9]{5})-of-([0-9]{5})(\.gguf)$", re.IGNORECASE)
_DRAFT_HEAD = re.compile(r"(?:^|_)(?:mtp|eagle3|dflash|dspark)-")
_FILLER = frozenset({"mmproj", "projector", "model", "ggml", "gguf", "vision"})


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf") and not name.startswith(".")


def is_projector(name: str) -> bool:
    return is_gguf(name) and ("mmproj" in name.lower() or "projector" in name.lower())


def may_be_model(name: str) -> bool:
    """Rule out the projectors, draft heads and calibration data that lie beside models."""
    lower = name.lower()
    if not is_gguf(name) or is_projector(name) or _DRAFT_HEAD.search(lower):
        return False
    # Whole models have `imatrix` in their names too, but then they also name a quantisation.
    return "imatrix" not in lower or bool(quantisations.named_in(name))


def stem(name: str) -> str:
    """Strip the suffix and the shard number from a file name."""
    name = _SHARD.sub(r"\3", name)
    return name[: -len(".gguf")] if name.lower().endswith(".gguf") else name


def shard_names(name: str) -> list[str]:
    """List in order the names of all shards of the model that `name` is a shard of."""
    match = _SHARD.search(name)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        return [name]
    start, count = name[: match.start()], match[2]
    return [f"{start}-{n:05}-of-{count}{match[3]}" for n in range(1, int(count) + 1)]


def first_shard(name: str) -> str:
    match = _SHARD.search(name)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        return name
    return f"{name[: match.start()]}-00001-of-{match[2]}{match[3]}"


def shards(path: Path) -> list[Path]:
    return [path.parent / name for name in shard_names(path.name)]


@lru_cache(maxsize=4096)  # pairing asks for every model and projector of a folder, crosswise
def family(name: str) -> frozenset[str]:
    """Return the words of a file name that tell one model from another in any quantisation."""
    words = re.findall(r"[^\W_]+", quantisations.IN_NAME.sub("", stem(name)).lower())
    return frozenset(words) - _FILLER


def projector_rank(name: str) -> int:
    """Rank a projector by its format, best first. F16 is lossless, and fast on every backend."""
    order = ("F16", "FP16", "BF16", "Q8_0", "F32")
    label = quantisations.named_in(name)
    return order.index(label) if label in order else len(order)
