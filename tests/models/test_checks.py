from pathlib import Path

import pytest

from termchat.core.errors import TermchatError
from termchat.models.gguf.checks import check_model, explain_load_failure
from termchat.models.gguf.header import read_header
from tests.models import builders, native


def test_a_model_and_its_projector_pass(vision_model):
    header, projector = check_model(vision_model.path, vision_model.mmproj)
    assert (header.kind, projector.kind) == ("chat", "projector")
    assert header.width == projector.width == 576


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"architecture": "clip"}, "Give it with --mmproj"),
        ({"architecture": "bert"}, "embedding model"),
        ({"metadata": {"general.type": "adapter"}}, "an adapter"),
        ({"architecture": "t5"}, "no language model"),
        ({"architecture": "gptoss"}, "only Ollama can load"),
        ({"tensors": {"v.blk.0.attn_q.weight": (32, 32)}}, "only Ollama can load"),
    ],
)
def test_what_cannot_chat_is_refused_by_kind(tmp_path, options, cause):
    with pytest.raises(TermchatError, match=cause):
        check_model(builders.model(tmp_path / "m.gguf", **options), None)


def test_a_wrong_projector_is_refused(tmp_path):
    path = builders.model(tmp_path / "m.gguf")
    with pytest.raises(TermchatError, match="is not a projector"):
        check_model(path, path)
    with pytest.raises(TermchatError, match=r"64 wide, but m\.gguf takes 32"):
        check_model(path, builders.projector(tmp_path / "p.gguf", width=64))


def test_a_projector_cut_inside_its_last_tensor_is_refused(tmp_path):
    (tmp_path / "p.gguf").write_bytes(builders.content(builders.projector)[:-4])
    with pytest.raises(TermchatError, match=r"p\.gguf is cut short"):
        check_model(builders.model(tmp_path / "m.gguf"), tmp_path / "p.gguf")


def test_llama_cpps_own_complaint_about_a_new_architecture_is_explained(tmp_path):
    path = builders.model(tmp_path / "m.gguf", architecture="llama9")
    error = explain_load_failure(path, read_header(path), native.load_log(path))
    assert "architecture llama9, which is newer than the llama.cpp" in error.message


MISSING = "llama_model_load: error loading model: missing tensor 'output_norm.weight'\n"


@pytest.mark.parametrize(
    ("name", "log", "cause"),
    [
        ("m.gguf", "ggml_backend_cuda: cudaMalloc failed: out of memory", "not enough memory"),
        ("m.gguf", "error loading model: unknown pre-tokenizer type: 'x'", "pre-tokenizer x"),
        ("m.gguf", "noise\n" + MISSING, "(llama): missing tensor 'output_norm.weight'."),
        ("sha256-" + "a" * 64, MISSING, "only Ollama can load (missing tensor"),
        ("m.gguf", "", "it gave no reason"),
        ("m.gguf", "bad \x1b[2J", "bad ␛[2J"),
    ],
)
def test_a_failed_load_is_explained(tmp_path, name, log, cause):
    header = read_header(builders.model(tmp_path / "m.gguf"))
    assert cause in explain_load_failure(Path(name), header, log).message
