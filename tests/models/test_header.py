import os
import struct
import tracemalloc
from contextlib import suppress

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.models.gguf import quantisations
from termchat.models.gguf.header import read_header
from termchat.models.gguf.parser import parse
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from tests.models import builders

WHOLE = builders.content(
    builders.model,
    {
        "tokenizer.ggml.tokens": [f"t{n}" for n in range(600)],
        "*.attention.head_count_kv": [2, 0],
        "general.sampling.temp": 0.5,
    },
)


def refusal(path):
    with pytest.raises(TermchatError) as caught:
        read_header(path)
    assert caught.value.kind == "model"
    return caught.value.message


def start(tensors=0, keys=1):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def string(text):
    return struct.pack("<Q", len(text)) + text


def test_a_real_header_agrees_with_the_gguf_package(vision_model):
    reader = gguf.GGUFReader(vision_model.mmproj)
    parsed = parse(vision_model.mmproj)
    assert [(t.name, t.size, t.shape) for t in parsed.tensors] == [
        (t.name, t.n_bytes, tuple(t.shape)) for t in reader.tensors
    ]
    fields = {key: f.contents() for key, f in reader.fields.items() if not key.startswith("GGUF.")}
    assert parsed.metadata == {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}


def test_a_real_model_describes_itself(text_model):
    header = read_header(text_model.path)
    assert (header.architecture, header.kind, header.quantisation) == ("llama", "chat", "Q8_0")
    assert (header.context, header.width, header.vocabulary) == (8192, 576, 49152)
    assert round(header.parameters / 1e6) == 135
    assert "<|im_start|>" in header.template
    assert "tokenizer.ggml.tokens" not in header.metadata


def test_the_number_formats_agree_with_the_gguf_package():
    for kind, sizes in gguf.GGML_QUANT_SIZES.items():
        if kind.name != "Q8_1":  # only ever made in memory
            assert quantisations.TENSOR_TYPES[kind] == (kind.name, *sizes)
    for kind in set(gguf.LlamaFileType) - {gguf.LlamaFileType.GUESSED}:
        assert quantisations.FILE_TYPES[kind] == kind.name.partition("_")[2]


def test_recommended_sampling_is_validated_and_rounded(tmp_path):
    given_values = {"top_p": 0.95, "top_k": 20, "temp": float("nan"), "min_p": 7.0, "mirostat": "x"}
    metadata = {f"general.sampling.{key}": value for key, value in given_values.items()}
    header = read_header(builders.model(tmp_path / "m.gguf", metadata))
    assert header.sampling == {"top_p": 0.95, "top_k": 20}


def test_without_a_file_type_the_commonest_tensor_type_is_the_quantisation(tmp_path):
    path = builders.model(tmp_path / "m.gguf", {"general.file_type": None})
    assert read_header(path).quantisation == "F32"


@pytest.mark.parametrize(
    ("architecture", "metadata", "kind"),
    [
        ("qwen35", {}, "chat"),
        ("clip", {}, "projector"),
        ("nomic-bert", {}, "embedding"),
        ("qwen3", {"*.pooling_type": 3}, "embedding"),
        ("llama", {"*.attention.causal": False}, "embedding"),
        ("llama", {"general.type": "adapter"}, "adapter"),
        ("flux", {"tokenizer.ggml.model": None}, "other"),
        ("llada", {}, "other"),
    ],
)
def test_the_kind_comes_from_the_metadata(tmp_path, architecture, metadata, kind):
    path = builders.model(tmp_path / "m.gguf", metadata, architecture=architecture)
    assert read_header(path).kind == kind


def test_an_old_projectors_width_is_that_of_its_last_matrix(tmp_path):
    metadata = {"clip.projector_type": "mlp", "clip.vision.projection_dim": 768}
    path = builders.write_gguf(tmp_path / "p.gguf", "clip", metadata, {"mm.2.weight": (48, 32)})
    assert read_header(path).width == 48


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"lmgg" + bytes(60), "old GGML format"),
        (b"fmgg" + bytes(60), "old GGMF format"),
        (b"tjgg" + bytes(60), "old GGJT format"),
        (b"GGUF\x01\0\0\0" + bytes(60), "version 1, but only versions 2 and 3 can be read. Get a"),
        (b"GGUF\x04\0\0\0" + bytes(60), "version 4, but only versions 2 and 3 can be read. Update"),
        (b"GGUF\0\0\0\x03" + bytes(60), "big-endian"),
        (builders.checkpoint_files()["model.safetensors"], "safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE HTML><title>403</title>", "HTML page"),
        (b"just words", "not a GGUF file"),
        (b"GGUF\x03", "inside its header"),
        (WHOLE[:-1], "cut short (24 kB of 24 kB)"),
        (start() + string(b"k") + struct.pack("<I", 99) + bytes(8), "unknown type 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_wrong_file_has_its_own_message(tmp_path, data, cause):
    path = tmp_path / "m.gguf"
    path.write_bytes(data)
    message = refusal(path)
    assert cause in message
    assert message.startswith(str(path))


def test_what_is_no_file_is_named_as_such(tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent.gguf")
    assert "does not exist" in refusal(tmp_path / "absent-00001-of-00002.gguf")
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(tmp_path / "m.gguf")
    assert "not an ordinary file" in refusal(tmp_path / "m.gguf")


def test_shards_are_read_as_one_model_from_any_of_them(tmp_path):
    whole = read_header(builders.model(tmp_path / "whole.gguf"))
    builders.model(tmp_path / "m.gguf", split_max_tensors=1)
    shards = sorted(tmp_path.glob("m-*"))
    header = read_header(shards[1])
    assert (header.parameters, header.layer_sizes) == (whole.parameters, whole.layer_sizes)
    assert header.size == sum(shard.stat().st_size for shard in shards)


def test_a_missing_or_renamed_shard_is_named(tmp_path):
    builders.model(tmp_path / "m.gguf", split_max_tensors=1)
    first, second, _ = sorted(tmp_path.glob("m-*"))
    second.unlink()
    assert f"Shard 2 of 3 is missing: {second}" in refusal(first)
    assert "one shard of 3" in refusal(first.rename(tmp_path / "renamed.gguf"))


@given(st.integers(4, len(WHOLE) - 1))
def test_a_file_cut_anywhere_is_reported_as_cut_short(tmp_path, length):
    path = tmp_path / "m.gguf"
    path.write_bytes(WHOLE[:length])
    assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    "data",
    [
        start(keys=2**63),
        start(tensors=2**63, keys=0),
        start() + struct.pack("<Q", 2**31),
        start() + string(b"k") + struct.pack("<IQ", 8, 2**62),
        start() + string(b"k") + struct.pack("<IIQ", 9, 8, 2**27),
        start() + string(b"k") + struct.pack("<IIQ", 9, 6, 2**62),
        start() + string(b"k") + struct.pack("<IIQ", 9, 9, 1) * 5000,
        start(keys=5000) + (string(b"k") + struct.pack("<IIQ", 9, 0, 512) + bytes(512)) * 5000,
        start(keys=20) + (string(b"k") + struct.pack("<I", 8) + string(bytes(2**20))) * 20,
        start(tensors=1, keys=0) + string(b"t") + struct.pack("<I", 2**31),
        start(tensors=1, keys=0) + string(b"t") + struct.pack("<I4Q", 4, *[2**63] * 4),
        start() + string(b"general.alignment") + struct.pack("<II", 4, 0),
    ],
    ids=range(12),
)
def test_an_absurd_claim_is_refused_in_little_memory_even_in_a_huge_file(tmp_path, data):
    path = tmp_path / "m.gguf"
    path.write_bytes(data)
    os.truncate(path, 2**32)
    tracemalloc.start()
    message = refusal(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert "damaged header" in message
    assert peak < 8 * 2**20


EXTREMES = [struct.pack("<Q", n) for n in (0, 1, 9, 513, 2**31, 2**32 - 1, 2**63, 2**64 - 1)]
HEADER_BYTES = WHOLE.index(b"blk.1.attn_q") + 60
POSITIONS = st.integers(8, 400) | st.integers(HEADER_BYTES - 400, HEADER_BYTES)
EDITS = st.tuples(POSITIONS, st.binary(min_size=1, max_size=8) | st.sampled_from(EXTREMES))


@settings(max_examples=600)
@given(st.lists(EDITS, min_size=1, max_size=4))
def test_a_mangled_header_is_either_refused_or_usable(tmp_path, edits):
    data = bytearray(WHOLE)
    for position, patch in edits:
        data[position : position + len(patch)] = patch
    path = tmp_path / "m.gguf"
    path.write_bytes(data)
    with suppress(TermchatError):
        header = read_header(path)
        needs, _ = fit.assess(header, header, LoadOptions(), FreeMemory(2**33, 2**32))
        assert needs.total >= header.size == len(data)
        assert header.kind
        assert header.sampling.keys() <= {"temperature"}
