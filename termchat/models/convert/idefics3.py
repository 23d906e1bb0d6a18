"""Plans the projector of a SmolVLM or Idefics3 model."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType, LlamaFileType

from termchat.models.convert.plan import (
    ImportPlan,
    Json,
    PlannedTensor,
    Setting,
    count,
    planned,
    read_json,
)

_ENCODER = "model.vision_model."
_F32 = GGMLQuantizationType.F32


def plan_projector(folder: Path, config: Json) -> ImportPlan:
    # A configuration leaves out whatever equals the defaults of its class in Transformers.
    vision = config["vision_config"]
    images = read_json(folder, "preprocessor_config.json")
    side = count(vision, "image_size", 224)
    sizes = {
        "image_size": side,
        "preproc_image_size": count(images.get("size", {}), "longest_edge", side),
        "patch_size": count(vision, "patch_size", 32),
        "embedding_length": count(vision, "hidden_size", 1152),
        "feed_forward_length": count(vision, "intermediate_size", 3072),
        "block_count": count(vision, "num_hidden_layers", 12, limit=512),
        "attention.head_count": count(vision, "num_attention_heads", 16),
        "projection_dim": count(config["text_config"], "hidden_size"),
        "projector.scale_factor": count(config, "scale_factor", 2),
    }
    metadata: dict[str, Setting] = {
        "general.type": "mmproj",
        "general.file_type": int(LlamaFileType.MOSTLY_Q8_0),
        "clip.has_vision_encoder": True,
        "clip.projector_type": "idefics3",
        "clip.use_gelu": True,
        "clip.vision.attention.layer_norm_epsilon": float(vision.get("layer_norm_eps", 1e-6)),
        **{f"clip.vision.{key}": value for key, value in sizes.items()},
    }
    for key in ("image_mean", "image_std"):
        red, green, blue = map(float, images.get(key, [0.5] * 3))
        metadata[f"clip.vision.{key}"] = [red, green, blue]
    return ImportPlan("clip", metadata, list(_tensors(sizes)))


def _tensors(sizes: dict[str, int]) -> Iterator[PlannedTensor]:
    width, hidden = sizes["embedding_length"], sizes["feed_forward_length"]
    patch = sizes["patch_size"]
    parts = (
        ("attn_q", "self_attn.q_proj", (width, width)),
        ("attn_k", "self_attn.k_proj", (width, width)),
        ("attn_v", "self_attn.v_proj", (width, width)),
        ("attn_out", "self_attn.out_proj", (width, width)),
        ("ffn_up", "mlp.fc1", (hidden, width)),
        ("ffn_down", "mlp.fc2", (width, hidden)),
        ("ln1", "layer_norm1", (width,)),
        ("ln2", "layer_norm2", (width,)),
    )
    yield from _with_bias("patch_embd", "embeddings.patch_embedding", (width, 3, patch, patch))
    yield PlannedTensor(
        "v.position_embd.weight",
        f"{_ENCODER}embeddings.position_embedding.weight",
        ((sizes["image_size"] // patch) ** 2, width),
        _F32,
    )
    for layer in range(sizes["block_count"]):
        for name, source, shape in parts:
            yield from _with_bias(f"blk.{layer}.{name}", f"encoder.layers.{layer}.{source}", shape)
    yield from _with_bias("post_ln", "post_layernorm", (width,))
    yield planned(
        "mm.model.fc.weight",
        "model.connector.modality_projection.proj.weight",
        (sizes["projection_dim"], width * sizes["projector.scale_factor"] ** 2),
    )


def _with_bias(name: str, source: str, shape: tuple[int, ...]) -> Iterator[PlannedTensor]:
    weight = planned(f"v.{name}.weight", f"{_ENCODER}{source}.weight", shape)
    yield weight if len(shape) <= 2 else replace(weight, type=_F32)  # a convolution
    yield planned(f"v.{name}.bias", f"{_ENCODER}{source}.bias", shape[:1])
