import base64
import json
from pathlib import Path

import numpy as np
import pytest

import termchat
from termchat.core.errors import TermchatError
from termchat.models.catalog.catalog import Catalog
from termchat.models.gguf.checks import EMBEDDING
from termchat.runtime.pull import pull
from tests.models.builders import checkpoint_files, write_files

WIDTH, WORDS = 32, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "cafe", "Café", "##s", "##"]
NORMALISER = {"type": "BertNormalizer", "handle_chinese_chars": True, "strip_accents": None}


def bert_files(*, lowercase=True, pooling=None, modules=(), tokenizer="WordPiece", **changes):
    config = {
        "architectures": ["BertModel"],
        **dict.fromkeys(("hidden_size", "intermediate_size", "max_position_embeddings"), WIDTH),
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "vocab_size": len(WORDS),
    }
    rows = {"word": len(WORDS), "position": WIDTH, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (n, WIDTH) for name, n in rows.items()}
    parts = [f"attention.self.{name}" for name in ("query", "key", "value")]
    parts += [f"{a}output.{b}" for a in ("attention.", "") for b in ("dense", "LayerNorm")]
    parts = [f"encoder.layer.0.{part}" for part in (*parts, "intermediate.dense")]
    for part in (*parts, "embeddings.LayerNorm", "pooler.dense"):
        shapes[f"{part}.weight"] = (WIDTH,) if part.endswith("Norm") else (WIDTH, WIDTH)
        shapes[f"{part}.bias"] = (WIDTH,)
    chance = np.random.default_rng(0)
    weights = {name: chance.normal(size=shape).astype("f") for name, shape in shapes.items()}
    weights["embeddings.position_ids"] = np.arange(WIDTH)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    described = {
        "model": {"type": tokenizer, "continuing_subword_prefix": "##", "vocab": vocabulary},
        "normalizer": NORMALISER | {"lowercase": lowercase},
        "added_tokens": [{"id": n, "content": WORDS[n], "special": True} for n in range(4)],
    }
    others = {"modules": [{"type": f"models.{name}"} for name in ("Pooling", *modules)]}
    others |= {"1_Pooling/config": pooling} if pooling else {}
    return checkpoint_files(config | changes, weights, tokenizer=described, **others)


def assert_gives_vectors(entry, name, least):
    reference = json.loads(Path(__file__).with_name(name).read_text())
    with termchat.load(entry.path, threads=1) as model:
        vectors = model.embed(reference)
    for (text, packed), vector in zip(reference.items(), vectors, strict=True):
        assert np.frombuffer(base64.b64decode(packed), "<f2") @ vector > least, text


def test_minilm_gives_the_vectors_of_its_onnx_export(embedding_model):
    assert_gives_vectors(embedding_model, "minilm_vectors.json", 0.995)


def test_a_multilingual_model_gives_the_vectors_of_its_checkpoint(search_model):
    """The reference is its weights run in NumPy, on tokens from the `tokenizers` library."""
    assert_gives_vectors(search_model, "granite_vectors.json", 0.9995)
    assert search_model.header.context == 512


@pytest.mark.parametrize(
    ("pooling", "number"),
    [
        (None, 1),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, 2),
        ({"pooling_mode": "cls", "include_prompt": True}, 2),
    ],
)
def test_the_way_of_pooling_comes_from_the_hub_even_after_a_pause(hub, folders, pooling, number):
    hub.add("org/bert", bert_files(pooling=pooling))
    hub.fail("model.safetensors", lambda reply: setattr(reply, "status", 403))
    with pytest.raises(TermchatError, match="403"):
        pull("org/bert", folders.models, lambda _: None)
    entry = Catalog(folders.models).find(
        pull("org/bert", folders.models, lambda _: None), EMBEDDING
    )
    assert entry.header.number("pooling_type") == number


@pytest.mark.parametrize("lowercase", [True, False])
def test_a_cased_model_keeps_case_and_accents(folders, tmp_path, lowercase):
    pull(str(write_files(tmp_path / "b", bert_files(lowercase=lowercase))), folders.models, print)
    with termchat.load("local/b", threads=1) as model:
        given, plain, unknown = (model.embed([text]) for text in ("Cafés", "cafes", "x"))
    assert (given == plain) == lowercase
    assert unknown not in (given, plain)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"hidden_act": "relu"}, "activation relu"),
        ({"position_embedding_type": "relative_key"}, "absolute positions"),
        ({"num_attention_heads": 3}, "whole number of heads"),
        ({"tokenizer": "BPE"}, "neither WordPiece nor Unigram"),
        ({"modules": ["Dense"]}, "through a Dense module"),
        ({"pooling": {"pooling_mode_max_tokens": True}}, "pools by max_tokens"),
        ({"architectures": ["BertForSequenceClassification"]}, "its architecture is"),
    ],
)
def test_a_bert_that_would_give_other_vectors_is_refused(folders, tmp_path, changes, reason):
    with pytest.raises(TermchatError, match=reason):
        pull(str(write_files(tmp_path, bert_files(**changes))), folders.models, print)


@pytest.mark.parametrize(
    "steps",
    [
        [{"type": "NFKC"}, {"type": "Replace", "pattern": {"Regex": " {2,}"}}],
        [{"type": "Precompiled"}, {"type": "Lowercase"}],
        [{"type": "Precompiled"}],
    ],
)
def test_a_unigram_tokenizer_that_would_give_other_tokens_is_refused(folders, tmp_path, steps):
    described = {
        "model": {"type": "Unigram", "vocab": [[word, 0] for word in WORDS]},
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "always"},
    }
    files = bert_files() | {"tokenizer.json": json.dumps(described).encode()}
    with pytest.raises(TermchatError, match="splits text in a way"):
        pull(str(write_files(tmp_path, files)), folders.models, print)
