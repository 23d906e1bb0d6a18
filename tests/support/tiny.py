"""Tiny random-weight models of each kind of memory that llama.cpp has."""

import itertools
import string

import gguf
import numpy as np

WIDTH, HEADS, HEAD, HIDDEN, LAYERS = 64, 2, 32, 64, 2
WINDOW = 24
CONTROL = ["<s>", "<|start|>", "<|stop|>", "<|pause|>", "<|vision_start|>", "<|vision_end|>"]
CONTROL += ["<start_of_image>", "<end_of_image>", "<|im_end|>"]
LONG_TOKEN = "=" * 128
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|stop|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
# As Qwen3.5's does, this opens a block for the reply that is gone once the reply is history.
THINKING_TEMPLATE = TEMPLATE.replace(
    "assistant\n{% endif %}",
    "assistant\n<think>\n{% if enable_thinking is false %}\n</think>\n\n{% endif %}{% endif %}",
)
KINDS = ("llama", "gemma3", "mamba", "qwen35", "qwen2vl")


def _byte_tokens() -> list[str]:
    """Byte-level BPE gives each byte a printable character."""
    plain = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = itertools.count(256)
    return [chr(byte if byte in plain else next(spare)) for byte in range(256)]


class _Builder:
    def __init__(self, path, architecture, seed=0):
        self.path, self.architecture = path, architecture
        self.writer = gguf.GGUFWriter(path, architecture)
        self.random = np.random.default_rng(seed)

    def keys(self, prefix="", **values):
        for name, value in values.items():
            key = f"{prefix or self.architecture}.{name.replace('__', '.')}"
            add = {int: "uint32", float: "float32", bool: "bool", str: "string", list: "array"}
            getattr(self.writer, f"add_{add[type(value)]}")(key, value)

    def matrices(self, prefix="", suffix=".weight", scale=1.0, **shapes):
        for name, shape in shapes.items():
            values = self.random.normal(0, scale / np.sqrt(shape[-1]), shape)
            self.add(prefix + name.replace("__", ".") + suffix, values)

    def norms(self, prefix, *names, width=WIDTH):
        for name in names:
            self.add(f"{prefix}{name}.weight", np.ones(width))

    def add(self, name, values):
        self.writer.add_tensor(name, np.asarray(values, np.float32))

    def finish(self):
        self.writer.write_header_to_file()
        self.writer.write_kv_data_to_file()
        self.writer.write_tensors_to_file()
        self.writer.close()
        return self.path


def tiny_model(
    path,
    kind="llama",
    *,
    template=TEMPLATE,
    seed=0,
    says=string.ascii_lowercase,
    pooling=0,
    special=(),
    control=(),
    experts=0,
):
    """A model that samples only the tokens in `says`, unless that is None.

    The only merge is `A` + `B`, so lower-case text has exactly one tokenization.
    """
    tokens = [*_byte_tokens(), "AB", LONG_TOKEN]
    types = [1] * len(tokens) + [3] * len(CONTROL) + [4] * (2 + len(special)) + [3] * len(control)
    tokens += [*CONTROL, "<think>", "</think>", *special, *control]
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "token_type": types}
    keys |= {"bos_token_id": tokens.index("<s>"), "eos_token_id": tokens.index("<|stop|>")}
    keys |= {"merges": ["A B"], "add_bos_token": True}
    if says is not None:
        allowed = set(says)
        keys["suppress_tokens"] = [i for i, token in enumerate(tokens) if token not in allowed]
    return model_with_vocabulary(path, kind, keys, template, seed, pooling, experts)


def model_with_vocabulary(path, kind, keys, template, seed=0, pooling=0, experts=0):
    """`keys` are those under `tokenizer.ggml`."""
    b, size = _Builder(path, kind, seed), len(keys["tokens"])
    b.keys("tokenizer.ggml", **keys)
    if template:
        b.keys("tokenizer", chat_template=template)
    b.keys("general", name=path.stem)
    b.keys(context_length=4096, embedding_length=WIDTH)
    b.keys(block_count=2 * LAYERS if kind == "gemma4" else LAYERS)
    b.keys(attention__layer_norm_rms_epsilon=1e-5)
    if pooling:
        b.keys(pooling_type=pooling)
    if experts:
        b.keys(expert_count=experts, expert_used_count=2)
    b.experts, b.words = experts, size
    b.matrices(token_embd=(size, WIDTH), output=(size, WIDTH), scale=2)
    b.norms("", "output_norm")
    {"mamba": _mamba, "qwen35": _hybrid, "gemma4": _gemma4}.get(kind, _transformer)(b)
    return b.finish()


def tiny_bert(path, positions=64):
    """An embedding model for which each letter, and each Korean jamo, is a token."""
    b, letters = _Builder(path, "bert"), [*string.ascii_lowercase, *map(chr, range(0x1100, 0x1200))]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"▁{letter}" for letter in letters)]
    types = [3] * 4 + [1] * (len(tokens) - 4)
    b.keys("tokenizer.ggml", model="bert", tokens=tokens, token_type=types, token_type_count=2)
    b.keys("tokenizer.ggml", unknown_token_id=1, bos_token_id=2, seperator_token_id=3)
    b.keys(context_length=positions, embedding_length=WIDTH, block_count=1, pooling_type=1)
    b.keys(feed_forward_length=HIDDEN, attention__head_count=HEADS, attention__causal=False)
    b.keys(attention__layer_norm_epsilon=1e-12)
    b.matrices(token_embd=(len(tokens), WIDTH), position_embd=(positions, WIDTH))
    _attention(b, "blk.0.", WIDTH)
    b.matrices("blk.0.", ffn_up=(HIDDEN, WIDTH), ffn_down=(WIDTH, HIDDEN))
    for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
        b.norms("", name)
        b.add(f"{name}.bias", np.zeros(WIDTH))
    return b.finish()


def _transformer(b):
    b.keys(feed_forward_length=HIDDEN, attention__head_count=HEADS)
    if b.architecture == "gemma3":
        b.keys(attention__sliding_window=WINDOW, attention__sliding_window_pattern=2)
    if b.architecture == "qwen2vl":
        b.keys(rope__dimension_sections=[4, 6, 6, 0])
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        b.norms(block, "attn_norm", "ffn_norm")
        _attention(b, block, WIDTH)
        _feed_forward(b, block)
        if b.architecture == "gemma3":
            b.norms(block, "post_attention_norm", "post_ffw_norm")
            b.norms(block, "attn_q_norm", "attn_k_norm", width=HEAD)


def _gemma4(b):
    """As E2B: windowed and full layers, later ones on earlier ones' cache, an input for each."""
    layers, own = 2 * LAYERS, 8
    b.keys(feed_forward_length=HIDDEN, attention__head_count=HEADS, final_logit_softcapping=30.0)
    b.keys(attention__sliding_window=WINDOW, attention__sliding_window_pattern=[True, False] * 2)
    b.keys(attention__key_length_swa=HEAD, attention__value_length_swa=HEAD)
    b.keys(attention__shared_kv_layers=LAYERS, embedding_length_per_layer_input=own)
    b.matrices(per_layer_token_embd=(b.words, layers * own))
    b.matrices(per_layer_model_proj=(layers * own, WIDTH))
    b.norms("", "per_layer_proj_norm", width=own)
    b.norms("", "rope_freqs", width=HEAD // 2)
    for block in (f"blk.{layer}." for layer in range(layers)):
        b.norms(block, "attn_norm", "ffn_norm", "post_attention_norm", "post_ffw_norm", "post_norm")
        b.norms(block, "attn_q_norm", "attn_k_norm", width=HEAD)
        _attention(b, block, WIDTH)
        _feed_forward(b, block)
        b.matrices(block, inp_gate=(own, WIDTH), proj=(WIDTH, own))


def _attention(b, block, query_width):
    square = (WIDTH, WIDTH)
    b.matrices(block, attn_q=(query_width, WIDTH), attn_k=square, attn_v=square, attn_output=square)


def _feed_forward(b, block):
    shapes = {"ffn_gate": (HIDDEN, WIDTH), "ffn_up": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}
    if b.experts:
        shapes = {f"{name}_exps": (b.experts, *shape) for name, shape in shapes.items()}
        b.matrices(block, ffn_gate_inp=(b.experts, WIDTH))
    b.matrices(block, **shapes)


def _mamba(b):
    inner, state, rank = 2 * WIDTH, 16, 4
    b.keys(feed_forward_length=0, attention__head_count=0, ssm__conv_kernel=4)
    b.keys(ssm__inner_size=inner, ssm__state_size=state, ssm__time_step_rank=rank)
    for block in (f"blk.{layer}." for layer in range(LAYERS)):
        b.norms(block, "attn_norm")
        b.matrices(block, ssm_in=(2 * inner, WIDTH), ssm_conv1d=(inner, 4), ssm_out=(WIDTH, inner))
        b.matrices(block, ssm_x=(rank + 2 * state, inner), ssm_dt=(inner, rank))
        b.matrices(block, ".bias", ssm_conv1d=(inner,), ssm_dt=(inner,))
        b.add(f"{block}ssm_a", np.full((inner, state), -0.02))  # a long memory
        b.add(f"{block}ssm_d", np.ones(inner))


def _hybrid(b):
    b.keys(feed_forward_length=HIDDEN, attention__head_count=HEADS, full_attention_interval=2)
    b.keys(rope__dimension_sections=[6, 5, 5, 0], ssm__conv_kernel=4, ssm__inner_size=WIDTH)
    b.keys(ssm__state_size=HEAD, ssm__time_step_rank=HEADS, ssm__group_count=HEADS)
    for block in ("blk.0.", "blk.1."):
        b.norms(block, "attn_norm", "post_attention_norm")
        _feed_forward(b, block)
    b.matrices("blk.0.", attn_qkv=(3 * WIDTH, WIDTH), attn_gate=(WIDTH, WIDTH))
    b.matrices("blk.0.", ssm_conv1d=(3 * WIDTH, 4), ssm_out=(WIDTH, WIDTH))
    b.matrices("blk.0.", ssm_beta=(HEADS, WIDTH), ssm_alpha=(HEADS, WIDTH))
    b.add("blk.0.ssm_dt.bias", np.zeros(HEADS))
    b.add("blk.0.ssm_a", np.full(HEADS, -0.02))
    b.norms("blk.0.", "ssm_norm", width=HEAD)
    _attention(b, "blk.1.", 2 * WIDTH)
    b.norms("blk.1.", "attn_q_norm", "attn_k_norm", width=HEAD)


def tiny_projector(path, kind="qwen2vl", *, width=WIDTH, side=64):
    """`qwen2vl` gives M-RoPE positions; `gemma3` gives (side / 8)² tokens that attend both ways."""
    b, patch, own = _Builder(path, "clip"), 4, 32
    b.keys("general", type="mmproj")
    name = "qwen2vl_merger" if kind == "qwen2vl" else kind
    b.keys(has_vision_encoder=True, projector_type=name, use_gelu=True)
    b.keys("clip.vision", image_size=side, patch_size=patch, embedding_length=own, block_count=1)
    b.keys(
        "clip.vision", feed_forward_length=2 * own, projection_dim=width, attention__head_count=2
    )
    b.keys("clip.vision", attention__layer_norm_epsilon=1e-6, projector__scale_factor=2)
    b.keys("clip.vision", image_mean=[0.5] * 3, image_std=[0.5] * 3)
    b.matrices("v.", patch_embd=(own, 3, patch, patch))
    square = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_out"), (own, own))
    b.matrices("v.blk.0.", **square, ffn_up=(2 * own, own), ffn_down=(own, 2 * own))
    b.matrices("v.blk.0.", ".bias", **dict.fromkeys(square, (own,)))
    b.norms("v.blk.0.", "ln1", "ln2", width=own)
    if kind == "qwen2vl":
        b.matrices("v.", ".weight.1", patch_embd=(own, 3, patch, patch))
        b.matrices("mm.", **{"0": (4 * own, 4 * own), "2": (width, 4 * own)})
        b.matrices("mm.", ".bias", **{"0": (4 * own,), "2": (width,)})
    else:
        b.matrices("v.", position_embd=((side // patch) ** 2, own))
        b.matrices("mm.", input_projection=(own, width))
        b.norms("mm.", "soft_emb_norm", width=own)
    return b.finish()
