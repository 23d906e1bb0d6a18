"""Plans the GGUF of a dense Granite 4: a Llama with a fused feed-forward and four multipliers."""

from dataclasses import replace
from pathlib import Path

from termchat.models.convert import llama
from termchat.models.convert.plan import ImportPlan, Json, PlannedTensor, count
from termchat.models.convert.sources import UnsupportedError

ARCHITECTURE = "GraniteMoeHybridForCausalLM"
"""Dense models have this class too, with no experts and only attention layers."""
_MULTIPLIERS = {
    "attention_multiplier": "attention.scale",
    "embedding_multiplier": "embedding_scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
}
_FEED_FORWARD = {
    # The weight in a Llama, the one in Granite that holds it, and how many others of its size lie
    # before and after it there.
    "gate_proj.weight": ("input_linear.weight", (0, 1)),
    "up_proj.weight": ("input_linear.weight", (1, 0)),
    "down_proj.weight": ("output_linear.weight", (0, 0)),
}


def check_config(config: Json) -> None:
    """Refuse the members of the family that are more than a Llama."""
    if config.get("num_local_experts") != 0:
        raise UnsupportedError("it is a mixture of experts")
    if set(config.get("layer_types") or ["mamba"]) - {"attention", "full_attention"}:
        raise UnsupportedError("it has Mamba layers")
    if config.get("position_embedding_type") != "rope":
        raise UnsupportedError("it does not use RoPE")
    for key in _MULTIPLIERS:
        if not 0 < config.get(key, 1) < 2**24:  # llama.cpp takes 0 to mean that there is none
            raise UnsupportedError(f"its configuration has no usable {key}")
    llama.check_config(_as_llama(config))


def plan_text_model(folder: Path, config: Json) -> ImportPlan:
    tied = bool(config.get("tie_word_embeddings"))
    plan = llama.plan_text_model(folder, _as_llama(config), "model.", tied, "granite")
    scales = {f"granite.{ours}": float(config.get(key, 1)) for key, ours in _MULTIPLIERS.items()}
    tensors = list(map(_with_granite_source, plan.tensors))
    return replace(plan, metadata=plan.metadata | scales, tensors=tensors)


def _as_llama(config: Json) -> Json:
    # Granite's own `intermediate_size` is that of an expert.
    hidden = count(config, "shared_intermediate_size", 1024)
    return config | {"intermediate_size": hidden, "mlp_bias": False}


def _with_granite_source(tensor: PlannedTensor) -> PlannedTensor:
    layer, in_feed_forward, weight = tensor.source.partition(".mlp.")
    if not in_feed_forward:
        return tensor
    source, (before, after) = _FEED_FORWARD[weight]
    others = (before * tensor.shape[0], after * tensor.shape[0])
    return replace(tensor, source=f"{layer}.shared_mlp.{source}", other_rows=others)
