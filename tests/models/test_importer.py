import json
import queue
from contextlib import closing, suppress
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from gguf import GGMLQuantizationType, GGUFReader, LlamaFileType, TokenType
from hypothesis import given, settings
from hypothesis import strategies as st
from llama_cpp import Llama, llama_cpp
from PIL import Image, ImageDraw

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.loading import LoadOptions, LocalModel
from termchat.core.message import ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import Generate, Load, ReplyFinished, RequestFailed
from termchat.core.sampling import Sampling
from termchat.engine.thread import EngineThread
from termchat.models.catalog.catalog import Catalog
from termchat.models.convert.sources import QUANTISATIONS
from termchat.models.convert.tensors import read_index
from termchat.models.pull import variants
from termchat.runtime.pull import pull
from termchat.system.cache import Cache
from tests.models.builders import BYTE_TOKENS, checkpoint, checkpoint_files, tokenizer, write_files

F32 = GGMLQuantizationType.F32
SMOLLM3 = {"architectures": ["SmolLM3ForCausalLM"], "layers": 4}
GRANITE = {
    "architectures": ["GraniteMoeHybridForCausalLM"],
    "layer_types": ["attention", "attention"],
    "num_local_experts": 0,
    "position_embedding_type": "rope",
    "intermediate_size": 32,
    "shared_intermediate_size": 80,
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3,
    "residual_multiplier": 0.5,
    "logits_scaling": 2,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
LLAMA3_DIVISORS = [1, 1 / (1 / 8 + 7 / 8 * (32 / (2 * np.pi * 100 ** (1 / 8)) - 1) / 3)]
LLAMA3_DIVISORS += [1 / (1 / 8 + 7 / 8 * (32 / (2 * np.pi * 100 ** (2 / 8)) - 1) / 3)] + [8] * 5


def imported(source, models):
    return Catalog(models).find(pull(str(source), models, lambda _: None))


def reference_logits(config, weights, tokens, divisors):
    """The tiny checkpoint's forward pass, by the conventions of Transformers."""
    count = len(tokens)
    angles = np.outer(np.arange(count), 100.0 ** -(np.arange(8) / 8) / divisors)
    cos, sin = np.tile(np.cos(angles), 2), np.tile(np.sin(angles), 2)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}_proj.weight"].T + weights.get(f"{name}_proj.bias", 0)

    def heads(x):
        split = x.reshape(count, -1, 16).swapaxes(0, 1)
        return split.repeat(4 // len(split), axis=0)

    def rotated(x):
        if "SmolLM3ForCausalLM" in config["architectures"] and number % 4 == 3:
            return x
        return x * cos + np.concatenate([-x[..., 8:], x[..., :8]], -1) * sin

    def feed_forward(h, layer):
        if (fused := weights.get(f"{layer}shared_mlp.input_linear.weight")) is None:
            gate, up = linear(h, f"{layer}mlp.gate"), linear(h, f"{layer}mlp.up")
            return linear(gate / (1 + np.exp(-gate)) * up, f"{layer}mlp.down")
        gate, up = np.split(h @ fused.T, 2, axis=-1)
        down = weights[f"{layer}shared_mlp.output_linear.weight"]
        return (gate / (1 + np.exp(-gate)) * up) @ down.T

    scale, residual = config.get("attention_multiplier", 0.25), config.get("residual_multiplier", 1)
    x = weights["model.embed_tokens.weight"][tokens] * config.get("embedding_multiplier", 1)
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}."
        h = norm(x, f"{layer}input_layernorm")
        q, k, v = (heads(linear(h, f"{layer}self_attn.{part}")) for part in "qkv")
        scores = np.tril(np.exp(rotated(q) @ rotated(k).swapaxes(1, 2) * scale))
        mixed = (scores / scores.sum(-1, keepdims=True)) @ v
        x = x + residual * linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}self_attn.o")
        x = x + residual * feed_forward(norm(x, f"{layer}post_attention_layernorm"), layer)
    output = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return norm(x, "model.norm") @ output.T / config.get("logits_scaling", 1)


@pytest.mark.parametrize(
    ("changes", "divisors"),
    [
        ({}, 1),
        ({"tie_word_embeddings": True, "attention_bias": True}, 1),
        ({"rope_scaling": {"type": "linear", "factor": 4}}, 4),
        ({"rope_scaling": LLAMA3_ROPE}, LLAMA3_DIVISORS),
        (SMOLLM3, 1),
        (GRANITE, 1),
        (GRANITE | {"tie_word_embeddings": True, "attention_bias": True}, 1),
    ],
)
def test_an_import_computes_what_its_checkpoint_does(folders, tmp_path, changes, divisors):
    config, weights = checkpoint(**changes)
    entry = imported(write_files(tmp_path, checkpoint_files(config, weights)), folders.models)
    tokens = list(range(5, 250, 10))
    with closing(Llama(str(entry.path), logits_all=True, n_threads_batch=1, verbose=False)) as llm:
        llm.eval(tokens)
        logits = llm.scores[: len(tokens)]
    expected = reference_logits(config, weights, tokens, divisors)
    assert np.linalg.norm(logits - expected) < 0.05 * np.linalg.norm(expected)


def test_the_imported_projector_shows_the_model_a_picture(vision_model):
    picture, data = Image.new("RGB", (256, 256), "white"), BytesIO()
    ImageDraw.Draw(picture).ellipse((30, 30, 226, 226), "green")
    picture.save(data, "PNG")
    turn = Message.of("user", "What colour is the circle?", (ImagePart("a.png", data.getvalue()),))
    options, events, text = LoadOptions(512, 1, image_detail="fast"), queue.SimpleQueue(), ""
    with closing(EngineThread(events.put, Cache(None))) as engine:
        engine.submit(
            Load(1, model := LocalModel("m", vision_model.path, vision_model.mmproj, options))
        )
        engine.submit(Generate(2, model, Prompt((turn,)), Sampling(temperature=0, max_tokens=12)))
        while not isinstance(event := events.get(), ReplyFinished | RequestFailed):
            text += getattr(event, "text", "")
    assert "green" in text.lower()


def test_the_tokenizer_template_and_sampling_carry_over(folders, tmp_path):
    files = checkpoint_files(
        tokenizer_config={"eos_token": {"content": "<end>"}, "add_bos_token": True},
        generation_config={"temperature": 0.6, "top_k": 20, "top_p": None},
    )
    write_files(tmp_path, files | {"chat_template.jinja": "é".encode()})
    header = imported(tmp_path, folders.models).header
    assert (header.template, header.sampling) == ("é", {"temperature": 0.6, "top_k": 20})
    assert header.metadata["tokenizer.ggml.eos_token_id"] == 257
    assert header.metadata["tokenizer.ggml.add_bos_token"] is True
    kinds = (TokenType.NORMAL, TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNUSED)
    assert header.metadata["tokenizer.ggml.token_type"][256:260] == kinds


@pytest.mark.parametrize(
    ("ignore_merges", "tokens"), [(True, [258]), (False, [256, BYTE_TOKENS.index("c")])]
)
def test_a_word_in_the_vocabulary_is_taken_whole_only_if_the_tokenizer_says_so(
    folders, tmp_path, ignore_merges, tokens
):
    words = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
        r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    split = {"type": "Split", "pattern": {"Regex": words}}
    model = tokenizer()["model"] | {"ignore_merges": ignore_merges}
    model["vocab"]["abc"] = 258  # which no merge leads to
    files = changed_tokenizer(
        model=model,
        pre_tokenizer={"pretokenizers": [split, {"type": "ByteLevel", "use_regex": False}]},
        added_tokens=tokenizer()["added_tokens"][:1],
    )
    entry = imported(write_files(tmp_path, files), folders.models)
    with closing(Llama(str(entry.path), vocab_only=True, verbose=False)) as llm:
        assert llm.tokenize(b"abc", add_bos=False) == tokens


def test_bfloat16_is_read_exactly(tmp_path):
    index = json.dumps({"t": {"dtype": "BF16", "shape": [3, 1], "data_offsets": [0, 6]}}).encode()
    path = tmp_path / "model.safetensors"
    path.write_bytes(len(index).to_bytes(8, "little") + index + bytes.fromhex("803f 20c0 0000"))
    blocks = read_index([path])["t"].blocks(rows=2)
    assert [block.tolist() for block in blocks] == [[[1.0], [-2.5]], [[0.0]]]


def test_a_checkpoint_on_the_hub_is_imported_and_its_download_removed(hub, folders):
    config, weights = checkpoint()
    halves = [dict(list(weights.items())[part::2]) for part in (0, 1)]
    files = checkpoint_files(config)
    del files["model.safetensors"]
    for number, half in enumerate(halves, 1):
        shard = checkpoint_files(config, half)["model.safetensors"]
        files[f"model-0000{number}-of-00002.safetensors"] = shard
    hub.add("org/tiny", files | {"pytorch_model.bin": b"unwanted"})
    (variant,) = [each for each in variants("org/tiny") if each.default]
    assert hub.downloads(".safetensors") == []
    entry = imported(variant.reference, folders.models)
    assert entry.name == "org/tiny:Q8_0"
    assert 0.9 * entry.size < variant.size <= entry.size
    kept = [path for path in folders.models.rglob("*") if path.is_file() and path.stat().st_size]
    assert kept == [entry.path]


def test_an_import_that_was_stopped_does_not_download_again(hub, folders):
    hub.add("org/tiny", checkpoint_files())
    stages = []
    with pytest.raises(StoppedError):
        pull(
            "org/tiny",
            folders.models,
            lambda p: stages.append(p.stage),
            lambda: "importing" in stages,
        )
    assert Catalog(folders.models).entries() == []
    assert imported("org/tiny", folders.models).header.kind == "chat"
    assert len(hub.downloads(".safetensors")) == 1


def test_a_checkpoint_is_offered_and_imported_in_each_quantisation(hub, folders):
    hub.add("org/tiny", checkpoint_files())
    offered = variants("org/tiny")
    assert [each.quantisation for each in offered] == list(QUANTISATIONS)
    for variant in offered:
        entry = imported(variant.reference.lower(), folders.models)
        assert (entry.name, entry.header.quantisation) == (variant.reference, variant.quantisation)
        assert 0.85 * entry.size < variant.size <= entry.size
    with pytest.raises(TermchatError, match=r"no IQ2_M: .* imported as Q4_0, Q4_K_M, "):
        imported("org/tiny:IQ2_M", folders.models)


@pytest.mark.parametrize("quantisation", QUANTISATIONS)
@pytest.mark.parametrize(("width", "tied"), [(256, True), (256, False), (64, True)])
def test_an_import_holds_the_bytes_that_llama_cpps_quantiser_writes(
    folders, tmp_path, monkeypatch, quantisation, width, tied
):
    config, weights = checkpoint(width, 9, tie_word_embeddings=tied)
    source = write_files(tmp_path / "a:b", checkpoint_files(config, weights))
    ours = imported(f"{source}:{quantisation}", folders.models)

    def unquantised(plan, _):
        return replace(plan, tensors=[replace(each, type=F32) for each in plan.tensors])

    monkeypatch.setattr("termchat.models.convert.checkpoint.quantised", unquantised)
    exact, theirs = imported(source, tmp_path / "exact").path, tmp_path / "theirs.gguf"
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype, options.nthread = LlamaFileType[f"MOSTLY_{quantisation}"], 1
    assert llama_cpp.llama_model_quantize(bytes(exact), bytes(theirs), options) == 0

    def contents(path):
        tensors = GGUFReader(path).tensors
        return {each.name: (each.tensor_type, hash(each.data.tobytes())) for each in tensors}

    assert contents(ours.path) == contents(theirs)


def changed_granite(**changes):
    return checkpoint_files(*checkpoint(**GRANITE | changes))


def changed_tokenizer(**parts):
    return checkpoint_files(tokenizer=tokenizer() | parts)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            checkpoint_files(checkpoint(architectures=["Qwen3ForCausalLM"])[0]),
            "is Qwen3ForCausalLM",
        ),
        (checkpoint_files(checkpoint(quantization_config={"bits": 4})[0]), "already quantised"),
        (checkpoint_files(checkpoint(rope_scaling={"type": "yarn"})[0]), "yarn RoPE"),
        (checkpoint_files(checkpoint(hidden_act="relu")[0]), "activation relu"),
        (checkpoint_files(checkpoint(**SMOLLM3, no_rope_layer_interval=2)[0]), "every fourth"),
        (checkpoint_files(checkpoint(**SMOLLM3, use_sliding_window=True)[0]), "sliding window"),
        (changed_granite(num_local_experts=8), "mixture of experts"),
        (changed_granite(layer_types=["mamba", "attention"]), "Mamba layers"),
        (changed_granite(position_embedding_type="nope"), "does not use RoPE"),
        (changed_granite(logits_scaling=0), "no usable logits_scaling"),
        (checkpoint_files(checkpoint(vocab_size=100)[0]), "more tokens than the model"),
        (checkpoint_files(tokenizer_config={}), "no token that ends a reply"),
        (changed_tokenizer(pre_tokenizer={"type": "Metaspace"}), "not byte-level BPE"),
        (changed_tokenizer(pre_tokenizer={"type": "ByteLevel", "use_regex": False}), "splits text"),
        (changed_tokenizer(added_tokens=[{"id": 260, "content": "ab"}]), "a token twice"),
        (checkpoint_files() | {"config.json": b"{"}, "config.json is damaged"),
        ({"config.json": b"{}", "pytorch_model.bin": b"x"}, "no model.safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_checkpoints_are_refused_before_their_weights_download(hub, folders, files, cause):
    hub.add("org/other", files)
    for attempt in (lambda: imported("org/other", folders.models), lambda: variants("org/other")):
        with pytest.raises(TermchatError, match=f"org/other cannot be imported: .*{cause}"):
            attempt()
    assert hub.downloads(".safetensors") == []


@pytest.mark.parametrize(
    ("name", "tensor", "cause"),
    [
        ("model.norm.weight", None, "lack model.norm.weight"),
        ("model.norm.weight", np.ones(3, np.float32), "shape of model.norm.weight"),
        ("model.norm.weight", np.full(64, np.nan, np.float32), "not numbers"),
        ("model.norm.weight", np.ones(64, np.int8), "weights are I8"),
        ("model.q_norm.weight", np.ones(64, np.float32), "unknown part model.q_norm"),
    ],
)
def test_weights_that_disagree_with_the_plan_leave_no_model(folders, tmp_path, name, tensor, cause):
    config, weights = checkpoint()
    weights = {key: value for key, value in (weights | {name: tensor}).items() if value is not None}
    with pytest.raises(TermchatError, match=cause):
        imported(write_files(tmp_path, checkpoint_files(config, weights)), folders.models)
    assert list(folders.models.rglob("*.gguf")) == []


def test_truncated_weights_are_named(folders, tmp_path):
    files = checkpoint_files()
    write_files(tmp_path, files | {"model.safetensors": files["model.safetensors"][:-1]})
    with pytest.raises(TermchatError, match=r"model\.safetensors is damaged or cut short"):
        imported(tmp_path, folders.models)


def test_folders_of_one_name_stay_distinct_and_untouched(folders, tmp_path):
    files = checkpoint_files()
    first, second = (write_files(tmp_path / run / "final", files) for run in "ab")
    names = [imported(source, folders.models).name for source in (first, second, first)]
    assert names == ["local/final:Q8_0", "local/final-2:Q8_0", "local/final:Q8_0"]
    assert {path.name: path.read_bytes() for path in first.iterdir()} == files


def test_a_snapshot_in_the_hub_cache_is_named_after_its_model(folders, tmp_path):
    snapshot = write_files(tmp_path / "models--org--tiny/snapshots/0a1b", checkpoint_files())
    assert imported(snapshot, folders.models).name == "local/tiny:Q8_0"


ODD = st.sampled_from([None, -1, 0, 3, 2**70, 1e300, True, "x", [], [[]], {}, {"type": 1}])
KEYS = [*checkpoint()[0], "rope_scaling", "head_dim", "eos_token_id", *tokenizer()]


@settings(max_examples=150)
@given(st.sampled_from(KEYS), ODD)
def test_any_odd_field_ends_in_a_model_or_a_message(tmp_path_factory, key, value):
    folder = tmp_path_factory.mktemp("odd")
    files = checkpoint_files(checkpoint(**{key: value})[0], tokenizer=tokenizer() | {key: value})
    with suppress(TermchatError):
        pull(str(write_files(folder / "source", files)), folder / "models", lambda _: None)
    assert Catalog(folder / "models").scan().problems == []
