"""What a GGUF model says about itself, read without loading it."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from termchat.core.errors import TermchatError
from termchat.core.parameters import Overrides, Value
from termchat.core.sampling import SAMPLING
from termchat.models.gguf import filenames
from termchat.models.gguf.parser import Field, GgufFile, Tensor, parse
from termchat.models.gguf.quantisations import FILE_TYPES, TENSOR_TYPES

Kind = Literal["chat", "projector", "embedding", "adapter", "other"]
LAST_TOKEN_POOLING = 3

_LAYER = re.compile(r"blk\.([0-9]{1,4})\.")
EXPERT_TENSORS = r"ffn_(?:up|down|gate|gate_up)_(?:ch)?exps"
_ENCODERS = re.compile(r"bert|embed|t5encoder")
_NO_CHAT = frozenset(
    {"", "t5", "dream", "llada", "llada-moe", "rnd1", "wavtokenizer-dec", "eagle3", "dflash"}
)
# In these older projectors, `projection_dim` describes CLIP's own head and not the output.
_OLD_PROJECTORS = frozenset({"mlp", "mlp_norm", "ldp", "ldpv2", "resampler", "adapter"})


@dataclass(frozen=True)
class Header:
    """A model's metadata and sizes, summed over all its shards."""

    metadata: Mapping[str, Field]
    """Holds only scalars and short arrays."""
    size: int
    parameters: int
    quantisation: str
    vocabulary: int
    width: int
    """The embedding width; for a projector, that of its output. 0 if unknown."""
    layer_sizes: tuple[int, ...]
    """The bytes of each repeating layer."""
    output_size: int
    """The bytes of the matrix that yields the logits."""
    embedded_encoder: bool
    """Whether image or audio tensors are in the same file as the text model."""
    expert_sizes: Mapping[int, int] = field(default_factory=dict)
    """The bytes that the experts take in each mixture-of-experts layer."""

    @property
    def architecture(self) -> str:
        return self.text("general.architecture")

    @property
    def name(self) -> str:
        return self.text("general.name")

    @property
    def context(self) -> int:
        """The context length that the model was trained for, or 0 if it does not say."""
        return self.number("context_length")

    @property
    def template(self) -> str:
        return self.text("tokenizer.chat_template")

    @property
    def sampling(self) -> Overrides:
        """The sampling values that the model's makers recommend."""
        values: dict[str, Value] = {}
        for row in SAMPLING.values():
            raw = self.metadata.get(f"general.sampling.{row.gguf}") if row.gguf else None
            if raw is None:
                continue
            with suppress(TermchatError):
                # Stored as float32, in which 0.95 reads back as 0.949999988.
                values[row.name] = row.parse(f"{raw:.6g}" if isinstance(raw, float) else raw)
        return values

    @property
    def causal(self) -> bool:
        """Whether a token attends only to those before it."""
        return bool(self.metadata.get(f"{self.architecture}.attention.causal", True))

    @property
    def kind(self) -> Kind:
        declared = self.text("general.type")
        if self.architecture == "clip":
            return "projector"
        if declared == "adapter" or self.architecture == "controlvector":
            return "adapter"
        if self.architecture in _NO_CHAT or declared == "imatrix":
            return "other"
        if self.number("pooling_type") > LAST_TOKEN_POOLING:  # a reranker, which gives a score
            return "other"
        if _ENCODERS.search(self.architecture) or self.number("pooling_type") or not self.causal:
            return "embedding"
        # Image generators and speech models use GGUF too, but carry no tokenizer.
        return "chat" if self.text("tokenizer.ggml.model") else "other"

    def text(self, key: str) -> str:
        value = self.metadata.get(key)
        return value if isinstance(value, str) else ""

    def number(self, key: str) -> int:
        """Return a count under the architecture's prefix: the largest if it varies, 0 if absent."""
        value = self.metadata.get(f"{self.architecture}.{key}", 0)
        return max(map(_count, value), default=0) if isinstance(value, tuple) else _count(value)

    def per_layer(self, key: str) -> list[int] | None:
        """Return a count for each layer, or None unless the model gives that key as an array."""
        value = self.metadata.get(f"{self.architecture}.{key}")
        return [_count(item) for item in value] if isinstance(value, tuple) and value else None


def read_header(path: Path) -> Header:
    """Read the header of a model given by any of its shards, or raise what is wrong with it."""
    paths = filenames.shards(path)
    if len(paths) > 1:
        parse(path)  # so that a mistyped path is not reported as a missing shard
        _check_shards_exist(paths)
    first = parse(paths[0])
    declared = _count(first.metadata.get("split.count", 0))
    if declared > 1 and declared != len(paths):
        raise TermchatError(
            "model",
            f"{path} is one shard of {declared}, and the others cannot be found by its name. "
            f"Keep them in one folder, named like model-00001-of-{declared:05}.gguf.",
        )
    return _summarise([first, *map(parse, paths[1:])])


def _check_shards_exist(paths: list[Path]) -> None:
    for number, path in enumerate(paths, 1):
        if not path.exists():
            raise TermchatError(
                "model",
                f"Shard {number} of {len(paths)} is missing: {path}. "
                "Download it into that folder, or run termchat pull again.",
            )


def _summarise(files: list[GgufFile]) -> Header:
    metadata = files[0].metadata
    tensors = {tensor.name: tensor for file in files for tensor in file.tensors}
    layers, experts = Counter[int](), Counter[int]()
    for tensor in tensors.values():
        if match := _LAYER.match(tensor.name):
            layers[int(match[1])] += tensor.size
            if re.search(EXPERT_TENSORS, tensor.name):
                experts[int(match[1])] += tensor.size
    output = tensors.get("output.weight") or tensors.get("token_embd.weight")
    return Header(
        metadata=metadata,
        size=sum(file.size for file in files),
        parameters=sum(tensor.values for tensor in tensors.values()),
        quantisation=_quantisation(metadata, tensors),
        vocabulary=files[0].lengths.get("tokenizer.ggml.tokens", 0),
        width=_width(metadata, tensors),
        layer_sizes=tuple(size for _, size in sorted(layers.items())),
        output_size=output.size if output else 0,
        embedded_encoder=bool(layers) and any(n.startswith(("v.blk.", "a.blk.")) for n in tensors),
        expert_sizes=dict(experts),
    )


def _quantisation(metadata: Mapping[str, Field], tensors: Mapping[str, Tensor]) -> str:
    declared = metadata.get("general.file_type")
    if isinstance(declared, int) and declared in FILE_TYPES:
        return FILE_TYPES[declared]
    values: Counter[str] = Counter()
    for tensor in tensors.values():
        known = TENSOR_TYPES.get(tensor.type)
        values[known.name if known else "unknown"] += tensor.values
    return values.most_common(1)[0][0] if values else "unknown"


def _width(metadata: Mapping[str, Field], tensors: Mapping[str, Tensor]) -> int:
    architecture = metadata.get("general.architecture")
    if architecture != "clip":
        return _count(metadata.get(f"{architecture}.embedding_length", 0))
    design = metadata.get("clip.projector_type")
    if design in _OLD_PROJECTORS or metadata.get("clip.has_llava_projector"):
        last = tensors.get("mm.2.weight")
        return last.shape[1] if last and len(last.shape) == 2 else 0
    return _count(metadata.get("clip.vision.projection_dim", 0))


def _count(value: Field) -> int:
    return int(value) if isinstance(value, int) and 0 <= value < 2**32 else 0
