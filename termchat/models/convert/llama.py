"""Plans the GGUF of a text model that has Llama's tensors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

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
from termchat.models.convert.sources import UnsupportedError
from termchat.models.convert.vocabulary import vocabulary_metadata

ARCHITECTURES = ("LlamaForCausalLM", "SmolLM3ForCausalLM")
_RECOMMENDATIONS: dict[str, tuple[str, type[int | float]]] = {
    "temperature": ("temp", float),
    "top_k": ("top_k", int),
    "top_p": ("top_p", float),
    "min_p": ("min_p", float),
    "repetition_penalty": ("penalty_repeat", float),
}


@dataclass(frozen=True)
class _Dimensions:
    """A Llama model's dimensions, from its config.json."""

    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int

    @classmethod
    def of(cls, config: Json) -> "_Dimensions":
        width, heads = count(config, "hidden_size"), count(config, "num_attention_heads", 32)
        return cls(
            layers=count(config, "num_hidden_layers", limit=MAX_LAYERS),
            width=width,
            hidden=count(config, "intermediate_size"),
            heads=heads,
            kv_heads=count(config, "num_key_value_heads", heads),
            head_size=count(config, "head_dim", width // heads, limit=4096),
            vocabulary=count(config, "vocab_size", limit=2**21),
        )


def check_config(config: Json) -> None:
    """Refuse the variations on Llama that the GGUF would silently get wrong."""
    if config.get("hidden_act", "silu") != "silu":
        raise UnsupportedError(f"it uses the activation {one_line(str(config['hidden_act']), 40)}")
    if config.get("rope_interleaved"):
        raise UnsupportedError("it uses interleaved rotary embeddings")
    if (scaling := _rope(config)["rope_type"]) not in ("default", "linear", "llama3"):
        raise UnsupportedError(f"it uses {one_line(str(scaling), 40)} RoPE scaling")
    layers = _Dimensions.of(config).layers
    if _architecture(config) == "smollm3":
        _check_smollm3(config, layers)


def _check_smollm3(config: Json, layers: int) -> None:
    # A GGUF has no keys for these: llama.cpp assumes what the published model does.
    def rotating(interval: int) -> list[bool]:
        return [(layer + 1) % interval != 0 for layer in range(layers)]

    given = config.get("no_rope_layers") or rotating(count(config, "no_rope_layer_interval", 4))
    if given[:layers] != rotating(4):
        raise UnsupportedError("its layers without RoPE are not every fourth one")
    if config.get("use_sliding_window") or _rope(config)["rope_type"] == "llama3":
        raise UnsupportedError("it uses a sliding window or Llama 3's RoPE scaling")
    if config.get("attention_bias") or config.get("mlp_bias"):
        raise UnsupportedError("it has biases, which SmolLM3 has not")


def _architecture(config: Json) -> str:
    return "smollm3" if "SmolLM3ForCausalLM" in (config.get("architectures") or ()) else "llama"


def plan_text_model(
    folder: Path, config: Json, prefix: str, tied: bool, architecture: str = ""
) -> ImportPlan:
    """Plan a Llama or a SmolLM3, or the part that another `architecture` shares with them."""
    shape, rope = _Dimensions.of(config), _rope(config)
    architecture = architecture or _architecture(config)
    settings: dict[str, Setting] = {
        "context_length": count(config, "max_position_embeddings", 2048),
        "embedding_length": shape.width,
        "block_count": shape.layers,
        "feed_forward_length": shape.hidden,
        "vocab_size": shape.vocabulary,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
        "attention.layer_norm_rms_epsilon": float(config.get("rms_norm_eps", 1e-6)),
        "rope.dimension_count": shape.head_size,
        "rope.freq_base": float(rope["rope_theta"]),
    }
    if rope["rope_type"] == "linear":
        settings |= {"rope.scaling.type": "linear", "rope.scaling.factor": float(rope["factor"])}
    metadata: dict[str, Setting] = {
        "general.type": "model",
        **_recommended_sampling(read_json(folder, "generation_config.json")),
        **{f"{architecture}.{key}": value for key, value in settings.items()},
        **vocabulary_metadata(folder, config, shape.vocabulary),
    }
    plan = ImportPlan(architecture, metadata, list(_tensors(shape, config, prefix, tied)))
    if rope["rope_type"] == "llama3":
        plan.computed["rope_freqs.weight"] = _llama3_stretch(rope, shape.head_size)
    return plan


def _rope(config: Json) -> Json:
    given = config.get("rope_parameters") or config.get("rope_scaling") or {}
    theta = config.get("rope_theta", 10_000)
    return {"rope_theta": theta, "rope_type": given.get("type", "default"), **given}


def _llama3_stretch(rope: Json, head_size: int) -> list[float]:
    """Compute the divisor of each rotary frequency: only the slow ones are stretched."""
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    divisors = []
    for pair in range(head_size // 2):
        wavelength = math.tau * rope["rope_theta"] ** (2 * pair / head_size)
        turns = rope["original_max_position_embeddings"] / wavelength
        kept = 1 if turns >= high else 0 if turns <= low else (turns - low) / (high - low)
        divisors.append(1 / (kept + (1 - kept) / rope["factor"]))
    return divisors


def _recommended_sampling(generation: Json) -> dict[str, Setting]:
    return {
        f"general.sampling.{key}": convert(value)
        for name, (key, convert) in _RECOMMENDATIONS.items()
        if isinstance(value := generation.get(name), int | float) and 0 <= value < 2**24
    }


def _tensors(shape: _Dimensions, config: Json, prefix: str, tied: bool) -> Iterator[PlannedTensor]:
    width, hidden = shape.width, shape.hidden
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    projections = (
        ("attn_q", "self_attn.q_proj", queries, width, shape.heads),
        ("attn_k", "self_attn.k_proj", keys, width, shape.kv_heads),
        ("attn_v", "self_attn.v_proj", keys, width, 0),
        ("attn_output", "self_attn.o_proj", width, queries, 0),
        ("ffn_gate", "mlp.gate_proj", hidden, width, 0),
        ("ffn_up", "mlp.up_proj", hidden, width, 0),
        ("ffn_down", "mlp.down_proj", width, hidden, 0),
    )
    yield planned("token_embd.weight", f"{prefix}embed_tokens.weight", (shape.vocabulary, width))
    for layer in range(shape.layers):
        ours, theirs = f"blk.{layer}.", f"{prefix}layers.{layer}."
        for name, source in (("attn_norm", "input"), ("ffn_norm", "post_attention")):
            yield planned(f"{ours}{name}.weight", f"{theirs}{source}_layernorm.weight", (width,))
        for name, source, rows, columns, heads in projections:
            yield planned(
                f"{ours}{name}.weight", f"{theirs}{source}.weight", (rows, columns), heads
            )
            if config.get("attention_bias" if name.startswith("attn") else "mlp_bias"):
                yield planned(f"{ours}{name}.bias", f"{theirs}{source}.bias", (rows,), heads)
    yield planned("output_norm.weight", f"{prefix}norm.weight", (width,))
    if not tied:
        yield planned("output.weight", "lm_head.weight", (shape.vocabulary, width))
