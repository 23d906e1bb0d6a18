"""Plans the GGUF of a BERT or XLM-RoBERTa model, which gives embeddings."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gguf import GGMLQuantizationType, PoolingType

from termchat.core.text import one_line
from termchat.models.convert.plan import (
    MAX_LAYERS,
    ImportPlan,
    Json,
    PlannedTensor,
    Setting,
    count,
    planned,
    read_json,
)
from termchat.models.convert.sources import MODULES, POOLING, UnsupportedError
from termchat.models.convert.vocabulary import encoder_vocabulary_metadata

_ROBERTA = "XLMRobertaModel"
ARCHITECTURES = ("BertModel", _ROBERTA)
_POOLINGS = {
    "mean": PoolingType.MEAN,
    "mean_tokens": PoolingType.MEAN,
    "cls": PoolingType.CLS,
    "cls_token": PoolingType.CLS,
}


def check_config(config: Json) -> None:
    """Refuse the variations on BERT that the GGUF would silently get wrong."""
    if config.get("hidden_act", "gelu") not in ("gelu", "gelu_new"):
        raise UnsupportedError(f"it uses the activation {one_line(str(config['hidden_act']), 40)}")
    if config.get("position_embedding_type", "absolute") != "absolute" or config.get("is_decoder"):
        raise UnsupportedError("it is no plain BERT encoder with absolute positions")


def plan_encoder(folder: Path, config: Json) -> ImportPlan:
    settings: dict[str, Setting] = {
        "context_length": _positions(config).shape[0],
        "embedding_length": count(config, "hidden_size"),
        "block_count": count(config, "num_hidden_layers", limit=MAX_LAYERS),
        "feed_forward_length": count(config, "intermediate_size"),
        "attention.head_count": count(config, "num_attention_heads"),
        "attention.layer_norm_epsilon": float(config.get("layer_norm_eps", 1e-12)),
        "attention.causal": False,
        "pooling_type": int(_pooling(folder)),
    }
    if count(config, "hidden_size") % count(config, "num_attention_heads"):
        raise UnsupportedError("its width is no whole number of heads")
    metadata: dict[str, Setting] = {
        "general.type": "model",
        **{f"bert.{key}": value for key, value in settings.items()},
        "tokenizer.ggml.token_type_count": count(config, "type_vocab_size", 2),
        **encoder_vocabulary_metadata(folder, count(config, "vocab_size", limit=2**21)),
    }
    return ImportPlan("bert", metadata, list(_tensors(config)))


def _pooling(folder: Path) -> PoolingType:
    """Find the pooling that Sentence Transformers describes, which for a bare BERT is the mean."""
    with suppress(FileNotFoundError):
        for module in json.loads((folder / MODULES).read_bytes()):
            kind = module["type"].rpartition(".")[2]
            if kind not in ("Transformer", "Pooling", "Normalize"):
                raise UnsupportedError(f"its vectors pass through a {one_line(kind, 40)} module")
    described = read_json(folder, POOLING)
    flagged = [key.removeprefix("pooling_mode_") for key, on in described.items() if on is True]
    modes = [mode for mode in flagged if mode != "include_prompt"]
    mode = " and ".join(modes) or described.get("pooling_mode", "mean")
    if mode not in _POOLINGS:
        raise UnsupportedError(f"it pools by {one_line(mode, 60)}")
    return _POOLINGS[mode]


def _positions(config: Json) -> PlannedTensor:
    """Plan the table of positions, which RoBERTa counts from just after its padding token."""
    first = count(config, "pad_token_id", 1) + 1 if _ROBERTA in config["architectures"] else 0
    rows = count(config, "max_position_embeddings", 512) - first
    if rows < 1:
        raise UnsupportedError("its configuration has no usable max_position_embeddings")
    return PlannedTensor(
        "position_embd.weight",
        "embeddings.position_embeddings.weight",
        (rows, config["hidden_size"]),
        GGMLQuantizationType.F32,
        other_rows=(first, 0),
    )


def _tensors(config: Json) -> Iterator[PlannedTensor]:
    width, hidden = config["hidden_size"], config["intermediate_size"]
    words = (config["vocab_size"], width)
    yield planned("token_embd.weight", "embeddings.word_embeddings.weight", words)
    yield _positions(config)
    kinds = (count(config, "type_vocab_size", 2), width)
    source = "embeddings.token_type_embeddings.weight"
    yield PlannedTensor("token_types.weight", source, kinds, GGMLQuantizationType.F32)
    yield from _with_bias("token_embd_norm", "embeddings.LayerNorm", (width,))
    for layer in range(config["num_hidden_layers"]):
        for name, source, shape in (
            ("attn_q", "attention.self.query", (width, width)),
            ("attn_k", "attention.self.key", (width, width)),
            ("attn_v", "attention.self.value", (width, width)),
            ("attn_output", "attention.output.dense", (width, width)),
            ("attn_output_norm", "attention.output.LayerNorm", (width,)),
            ("ffn_up", "intermediate.dense", (hidden, width)),
            ("ffn_down", "output.dense", (width, hidden)),
            ("layer_output_norm", "output.LayerNorm", (width,)),
        ):
            yield from _with_bias(f"blk.{layer}.{name}", f"encoder.layer.{layer}.{source}", shape)


def _with_bias(name: str, source: str, shape: tuple[int, ...]) -> Iterator[PlannedTensor]:
    yield planned(f"{name}.weight", f"{source}.weight", shape)
    yield planned(f"{name}.bias", f"{source}.bias", shape[:1])
