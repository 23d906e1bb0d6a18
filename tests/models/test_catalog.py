import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.models.catalog import catalog as catalog_module
from termchat.models.catalog import locations
from termchat.models.catalog.catalog import Catalog
from termchat.system.cache import Cache
from tests.models import builders
from tests.models.builders import model, projector
from tests.support.peers import find_peer, ollama_server


@pytest.fixture
def extra(tmp_path):
    return tmp_path / "extra"


@pytest.fixture
def catalog(folders, extra):
    return Catalog(folders.models, [extra], Cache(folders.cache))


def names(catalog):
    return [entry.name for entry in catalog.entries()]


def in_hub_cache(root, repo, name, data, commit="abc"):
    folder = root / f"models--{repo.replace('/', '--')}"
    blob = hashlib.sha256(data).hexdigest()
    builders.write_files(folder, {f"blobs/{blob}": data, "refs/main": b"abc"})
    link = folder / "snapshots" / commit / name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(folder / "blobs" / blob)
    return link


def in_ollama(root, name, **layers):
    listed = []
    for kind, data in layers.items():
        digest = hashlib.sha256(data).hexdigest()
        builders.write_files(root, {f"blobs/sha256-{digest}": data})
        media = f"application/vnd.ollama.image.{kind}"
        listed.append({"mediaType": media, "digest": f"sha256:{digest}"})
    manifest = json.dumps({"layers": listed}).encode()
    builders.write_files(root, {f"manifests/registry.ollama.ai/{name}": manifest})


def test_every_programs_models_are_listed_in_place(catalog, folders, extra, monkeypatch):
    home, data, eyes = Path.home(), builders.content(model), builders.content(projector)
    monkeypatch.setenv("LLAMA_CACHE", str(home / "llama"))
    model(folders.models / "org/own/Q4_K_M/own.gguf")
    model(extra / "deep/er/loose.gguf")
    link = in_hub_cache(home / ".cache/huggingface/hub", "org/hub", "Q8_0/hub-Q8_0.gguf", data)
    in_hub_cache(home / ".cache/huggingface/hub", "org/hub", "mmproj-F16.gguf", eyes)
    model(home / "llama/org_flat_flat-Q4_0.gguf")
    model(home / "llama/org_other_other-Q4_0.gguf")
    projector(home / "llama/org_flat_mmproj-model-f16.gguf")
    model(home / ".lmstudio/models/org/studio/studio-Q6_K.gguf")
    in_ollama(home / ".ollama/models", "library/llava/7b", model=data, projector=eyes)
    assert [(e.name, e.source, bool(e.mmproj)) for e in catalog.entries()] == [
        ("llava:7b", "Ollama", True),
        ("loose", "folder", False),
        ("org/hub:Q8_0", "Hugging Face", True),
        ("org/own:Q4_K_M", "termchat", False),
        ("org/studio:Q6_K", "LM Studio", False),
        ("org_flat_flat-Q4_0", "llama.cpp", True),
        ("org_other_other-Q4_0", "llama.cpp", False),
    ]
    assert catalog.find("org/hub").path == link
    for entry in catalog.entries():
        assert catalog.find(entry.name) == catalog.find(str(entry.path)) == entry


def test_moved_stores_are_followed(catalog, tmp_path, monkeypatch):
    data = builders.content(model)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    in_hub_cache(tmp_path / "hf/hub", "a/b", "b-F16.gguf", data)
    in_ollama(tmp_path / "ollama", "someone/c/latest", model=data)
    (Path.home() / ".lmstudio-home-pointer").write_text(f"{tmp_path / 'studio'}\n")
    settings = json.dumps({"downloadsFolder": str(tmp_path / "disk")}).encode()
    builders.write_files(tmp_path, {"studio/settings.json": settings, "disk/d/e/e-Q2_K.gguf": data})
    assert names(catalog) == ["a/b:F16", "d/e:Q2_K", "someone/c:latest"]


def test_only_whole_chat_models_are_offered_and_damage_is_reported(catalog, folders, extra):
    data = model(extra / "chat.gguf").read_bytes()
    projector(extra / "eyes.gguf")
    model(extra / "embedder.gguf", architecture="bert")
    model(extra / "lora.gguf", {"general.type": "adapter"})
    model(extra / "mtp-chat.gguf")
    model(extra / "chat.gguf.downloadInProgress")
    model(folders.models / ".unfinished/a+b+Q4_0/model/b.gguf")
    (extra / "cut.gguf").write_bytes(data[:-9])
    packed = builders.content(model, tensors={"v.blk.0.attn_q.weight": (32, 32)})
    in_ollama(Path.home() / ".ollama/models", "library/gemma3/4b", model=packed)
    scan = catalog.scan()
    assert [entry.name for entry in scan.entries] == ["chat"]
    assert len(scan.problems) == 2
    for name, cause in [("cut", "cut short"), ("gemma3", "only Ollama"), ("embed", "embedding")]:
        with pytest.raises(TermchatError, match=cause):
            catalog.find(name)


@pytest.mark.parametrize(
    ("architecture", "theirs", "standard"),
    [
        ("gemma3", {}, {"*.attention.layer_norm_rms_epsilon": 1e-6}),
        ("qwen35", {"*.rope.dimension_sections": [11, 11, 10]}, {}),
    ],
)
def test_a_text_model_with_ollamas_own_keys_is_not_listed(catalog, architecture, theirs, standard):
    for name, keys in (("theirs", theirs), ("standard", standard)):
        data = builders.content(model, keys, architecture=architecture)
        in_ollama(Path.home() / ".ollama/models", f"library/{name}/1b", model=data)
    scan = catalog.scan()
    assert [entry.name for entry in scan.entries] == ["standard:1b"]
    assert "only Ollama can load" in scan.problems[0]


def test_links_to_one_file_are_one_entry_that_answers_to_each_name(catalog, extra):
    path = model(extra / "a.gguf")
    (extra / "soft.gguf").symlink_to(path)
    os.link(path, extra / "hard.gguf")
    (extra / "loop").symlink_to(extra)
    assert names(catalog) == ["a"]
    assert catalog.find("soft").path.samefile(path)


def test_different_files_never_share_a_name(catalog, extra):
    paths = {model(extra / folder / "m.gguf") for folder in "abc"}
    assert {catalog.find(name).path for name in names(catalog)} == paths


def test_shards_are_one_entry(catalog, extra):
    model(extra / "big.gguf", split_max_tensors=1)
    (entry,) = catalog.entries()
    assert (entry.name, entry.path.name) == ("big", "big-00001-of-00003.gguf")
    assert catalog.find(str(extra / "big-00003-of-00003.gguf")) == entry


@pytest.mark.parametrize(
    ("models", "projectors", "paired"),
    [
        (["a-Q4_0"], ["mmproj-F32", "mmproj-F16", "mmproj-BF16"], "mmproj-F16"),
        (["a-Q4_0", "a-Q8_0"], ["mmproj-model-f16"], "mmproj-model-f16"),
        (["a-Q4_0", "b-Q4_0"], ["mmproj-F16"], None),
        (["a-Q4_0", "b-Q4_0"], ["mmproj-b-F16", "mmproj-a-Q8_0"], "mmproj-a-Q8_0"),
        (["a-7b"], ["mmproj-a-vl-7b"], None),
        (["a"], ["mmproj-a-wide", "mmproj-wide"], None),
        (["model"], ["mmproj-a"], "mmproj-a"),
    ],
)
def test_a_projector_is_paired_by_folder_name_and_width(catalog, extra, models, projectors, paired):
    for name in models:
        model(extra / f"{name}.gguf")
    for name in projectors:
        projector(extra / f"{name.replace('-wide', '')}.gguf", width=64 if "wide" in name else 32)
    assert catalog.find(models[0]).mmproj == (paired and extra / f"{paired}.gguf")


def test_a_file_elsewhere_is_named_by_its_absolute_path(catalog, tmp_path, monkeypatch):
    path, eyes = model(tmp_path / "away/m.gguf"), projector(tmp_path / "away/mmproj.gguf")
    monkeypatch.chdir(tmp_path)
    entry = catalog.find("away/m.gguf")
    assert (entry.name, entry.mmproj) == (str(path), eyes)
    assert entry.size == path.stat().st_size + eyes.stat().st_size


def test_a_part_of_a_name_must_be_unambiguous(catalog, folders):
    for folder in ("org/Llama-3/Q8_0", "org/Llama-3/Q4_K_M", "org/Qwen-3/Q8_0"):
        model(folders.models / folder / "m.gguf")
    assert catalog.find("qwen").name == "org/Qwen-3:Q8_0"
    assert catalog.find("ORG/llama-3").name == "org/Llama-3:Q4_K_M"
    with pytest.raises(TermchatError, match="several models: org/Llama-3:Q4_K_M, org/Llama-3:Q8_0"):
        catalog.find("llama")
    with pytest.raises(TermchatError, match=r"Did you mean org/Qwen-3:Q8_0\?"):
        catalog.find("qwan-3")
    with pytest.raises(TermchatError, match="run termchat pull else/where"):
        catalog.find("else/where")


@given(st.text() | st.sampled_from(["", " ", "~nobody-at-all/x", "x" * 5000, "a\0b", "/\0", "."]))
def test_any_unknown_name_gets_a_message(catalog, name):
    with pytest.raises(TermchatError) as caught:
        catalog.find(name)
    assert caught.value.kind == "model"


def test_an_own_name_or_a_path_looks_in_no_other_store(catalog, folders, tmp_path, monkeypatch):
    own, away = model(folders.models / "a/b/Q8_0/m.gguf"), model(tmp_path / "m.gguf")
    monkeypatch.setattr(locations, "_hub_cache", lambda _: pytest.fail("scanned another store"))
    assert [catalog.find(n).path for n in ("a/b:Q8_0", str(own), str(away))] == [own, own, away]


def test_a_header_is_read_again_only_when_its_file_changes(catalog, extra, monkeypatch):
    model(extra / "a.gguf", {"*.attention.head_count_kv": [1, 2]})
    model(extra / "b.gguf")
    before, read, real = catalog.entries(), [], catalog_module.read_header
    monkeypatch.setattr(catalog_module, "read_header", lambda path: read.append(path) or real(path))
    assert catalog.entries() == before
    assert before[0].header == real(extra / "a.gguf")
    model(extra / "b.gguf", width=64)
    assert catalog.entries()[1].header.width == 64
    assert read == [extra / "b.gguf"]


@pytest.mark.parametrize(
    "manifest",
    [
        b"\xff not json",
        b"[]",
        b'{"layers": [1, null]}',
        b'{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "../m.gguf"}]}',
    ],
)
def test_a_broken_ollama_manifest_is_passed_over(catalog, manifest):
    root = Path.home() / ".ollama/models"
    model(root / "m.gguf")
    builders.write_files(root, {"manifests/host/library/m/latest": manifest, "blobs/x": b""})
    assert catalog.entries() == []


def test_removing_a_pulled_model_takes_its_projector_and_folders(catalog, folders):
    model(folders.models / "a/b/Q8_0/m.gguf", split_max_tensors=2)
    projector(folders.models / "a/b/Q8_0/mmproj.gguf")
    catalog.remove(catalog.find("a/b"))
    assert list(folders.models.iterdir()) == []


def test_removing_spares_what_other_models_need(catalog, folders):
    model(folders.models / "m-Q4_0.gguf")
    model(folders.models / "m-Q8_0.gguf")
    eyes = projector(folders.models / "mmproj-m.gguf")
    catalog.remove(catalog.find("q4"))
    assert [(entry.name, entry.mmproj) for entry in catalog.entries()] == [("m-Q8_0", eyes)]


def test_removing_never_reaches_outside_the_own_folder(catalog, folders, extra, tmp_path):
    files = [model(extra / "theirs.gguf"), model(tmp_path / "a/x.gguf"), model(tmp_path / "y.gguf")]
    folders.models.mkdir(parents=True)
    (folders.models / "linked").symlink_to(tmp_path / "a")
    (folders.models / "y.gguf").symlink_to(files[2])
    with pytest.raises(TermchatError, match="not in termchat's own folder"):
        catalog.remove(catalog.find("theirs"))
    with pytest.raises(TermchatError, match="through a link"):
        catalog.remove(catalog.find("x"))
    catalog.remove(catalog.find("y"))
    assert names(catalog) == ["theirs", "x"]
    assert all(file.exists() for file in files)


@pytest.mark.skipif(not find_peer("llama-gguf-split"), reason="llama.cpp is not installed")
def test_shards_cut_by_llama_gguf_split_are_one_model(catalog, extra, text_model):
    extra.mkdir()
    command = [find_peer("llama-gguf-split"), "--split-max-size", "60M", text_model.path]
    subprocess.run([*command, extra / "smol"], check=True, capture_output=True)
    (entry,) = catalog.entries()
    assert entry.path.name == "smol-00001-of-00003.gguf"
    assert entry.header.parameters == text_model.header.parameters
    assert entry.header.template == text_model.header.template


@pytest.mark.skipif(not find_peer("ollama"), reason="Ollama is not installed")
def test_a_model_made_by_ollama_create_is_found(catalog, vision_model):
    with ollama_server(Path.home() / ".ollama") as ollama:
        ollama.create("smol:eyes", vision_model.path, vision_model.mmproj)
    (entry,) = catalog.entries()
    assert (entry.name, entry.source) == ("smol:eyes", "Ollama")
    assert entry.header.parameters == vision_model.header.parameters
    assert entry.projector.parameters == vision_model.projector.parameters
