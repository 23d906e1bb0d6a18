"""Makes small model files."""

import json
import random
import tempfile
from pathlib import Path

import numpy as np
from gguf import GGUFValueType, GGUFWriter
from gguf.vocab import bytes_to_unicode
from safetensors import numpy as safetensors

_TYPES = {bool: GGUFValueType.BOOL, int: GGUFValueType.UINT32, float: GGUFValueType.FLOAT32}
BYTE_TOKENS = list(bytes_to_unicode().values())


def write_gguf(path, architecture, metadata, tensors, **writer_options):
    """`tensors` maps names to shapes, outermost dimension first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = GGUFWriter(path, architecture, **writer_options)
    for key, value in metadata.items():
        if value is not None:
            kind = _TYPES.get(type(value)) or GGUFValueType.get_type(value)
            writer.add_key_value(key.replace("*", architecture), value, kind)
    generator = np.random.default_rng(random.Random(repr(metadata)).getrandbits(32))
    for name, shape in tensors.items():
        writer.add_tensor(name, generator.normal(0, 0.1, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def model(path, metadata=None, *, architecture="llama", width=32, tensors=None, **writer_options):
    """A chat model's header over a few tensors. `*` in a key stands for the architecture."""
    usual = {
        "*.context_length": 4096,
        "*.embedding_length": width,
        "*.block_count": 2,
        "*.attention.head_count": 4,
        "general.file_type": 15,
        "tokenizer.ggml.model": "gpt2",
    }
    shapes = {"token_embd.weight": (64, width)}
    shapes |= {f"blk.{layer}.attn_q.weight": (width, width) for layer in range(2)}
    metadata, tensors = usual | (metadata or {}), shapes | (tensors or {})
    return write_gguf(path, architecture, metadata, tensors, **writer_options)


def projector(path, metadata=None, *, width=32):
    usual = {"general.type": "mmproj", "clip.vision.projection_dim": width}
    return write_gguf(path, "clip", usual | (metadata or {}), {"mm.model.fc.weight": (width, 32)})


def content(build, *arguments, **options):
    """The bytes of the file that a builder writes."""
    with tempfile.TemporaryDirectory() as folder:
        return build(Path(folder) / "file.gguf", *arguments, **options).read_bytes()


def checkpoint(width=64, layers=2, **changes):
    """The configuration and weights of a small Llama, or of a relative that `changes` name."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "hidden_size": width,
        "intermediate_size": 80,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "rms_norm_eps": 1e-5,
        "rope_theta": 100,
        "vocab_size": 264,
    } | changes
    shapes = {"model.embed_tokens.weight": (264, width), "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (264, width)
    for layer in range(layers):
        parts = {
            "input_layernorm.weight": (width,),
            "post_attention_layernorm.weight": (width,),
        }
        if "shared_intermediate_size" in config:
            parts["shared_mlp.input_linear.weight"] = (160, width)
            parts["shared_mlp.output_linear.weight"] = (width, 80)
        else:
            parts["mlp.gate_proj.weight"] = parts["mlp.up_proj.weight"] = (80, width)
            parts["mlp.down_proj.weight"] = (width, 80)
        for name, rows in {"q": width, "k": width // 2, "v": width // 2, "o": width}.items():
            parts[f"self_attn.{name}_proj.weight"] = (rows, width)
            if config.get("attention_bias"):
                parts[f"self_attn.{name}_proj.bias"] = (rows,)
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in parts.items()}
    generator = np.random.default_rng(0)
    weights = {
        name: generator.normal("norm" in name, 0.15, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    return config, weights


def tokenizer():
    return {
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate([*BYTE_TOKENS, "ab"])},
            "merges": [["a", "b"]],
        },
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "added_tokens": [
            {"id": 257, "content": "<end>", "special": True},
            {"id": 258, "content": "<think>", "special": False},
        ],
    }


def checkpoint_files(config=None, weights=None, **descriptions):
    """A checkpoint's files by name. Each keyword replaces the JSON file of that name."""
    usual_config, usual_weights = checkpoint()
    descriptions = {
        "config": config or usual_config,
        "tokenizer": tokenizer(),
        "tokenizer_config": {"eos_token": "<end>", "chat_template": "{{ messages[0].content }}"},
    } | descriptions
    files = {f"{name}.json": json.dumps(value).encode() for name, value in descriptions.items()}
    return files | {"model.safetensors": safetensors.save(weights or usual_weights)}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
