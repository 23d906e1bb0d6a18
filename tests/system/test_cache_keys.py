"""A cache key changes with whatever its entry was made from, and with nothing else."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import grimp
import pytest

import termchat
from termchat.core.loading import LoadOptions, LocalModel
from termchat.engine.model_key import model_key
from termchat.system import cache

KEYS = {
    "snapshot": "termchat.engine.kv.snapshots:_CODE",
    "reply": "termchat.engine.scheduling.generation:_CODE",
    "image": "termchat.engine.native.projector:IMAGE_CODE",
    "passages": "termchat.retrieval.database:_CODE",
    "headers": "termchat.models.catalog.catalog:_HEADERS_KEY",
    "summaries": "termchat.store.library.index:_CODE",
}
PRINT_KEYS = (
    "import json, pkgutil; "
    f"print(json.dumps({{kind: pkgutil.resolve_name(name) for kind, name in {KEYS}.items()}}))"
)


def keys_in(folder):
    """The keys of a new process that runs the copy of termchat in `folder`."""
    return json.loads(subprocess.check_output([sys.executable, "-B", "-c", PRINT_KEYS], cwd=folder))


@pytest.fixture(scope="module")
def installed_keys():
    return keys_in(Path(termchat.__file__).parents[1])


@pytest.mark.parametrize(
    ("edited", "stale"),
    [
        ("core/version.py", set()),
        ("cli/main.py", set()),
        ("engine/sampling/chain.py", {"reply"}),
        ("engine/kv/sequence.py", {"snapshot", "reply"}),
        ("media/images.py", {"image", "reply"}),
        ("retrieval/terms.py", {"passages"}),
        ("core/errors.py", set(KEYS)),
    ],
)
def test_a_change_of_code_ends_only_the_entries_that_depend_on_it(
    installed_keys, tmp_path, edited, stale
):
    copy = shutil.copytree(Path(termchat.__file__).parent, tmp_path / "termchat")
    with (copy / edited).open("a") as file:
        file.write('VERSION = "99.0"\n')
    keys = keys_in(tmp_path)
    assert {kind for kind in KEYS if keys[kind] != installed_keys[kind]} == stale


def test_the_pattern_finds_every_import_that_a_parser_does():
    graph = grimp.build_graph("termchat", include_external_packages=True, cache_dir=None)
    for module in graph.find_descendants("termchat"):
        found = set(cache._scan_module(module)[1])
        found |= {name.partition(".")[0] for name in found}
        assert graph.find_modules_directly_imported_by(module) <= found, module


def test_a_library_that_is_installed_again_changes_the_key(tmp_path, monkeypatch):
    library = tmp_path / "some_library.py"
    library.touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cache, "_scan_module", cache._scan_module.__wrapped__)
    before = cache.code_key("some_library")
    assert cache.code_key("some_library") == before
    os.utime(library, (1, 1))
    assert cache.code_key("some_library") != before


def test_a_models_key_follows_each_of_its_files_but_not_its_threads(tmp_path):
    files = [tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2)] + [tmp_path / "lora.gguf"]
    for file in files:
        file.touch()
    spec = LocalModel("m", files[0], options=LoadOptions(lora=(str(files[2]),)))
    keys = {model_key(spec), model_key(replace(spec, options=replace(spec.options, threads=3)))}
    assert len(keys) == 1
    for file in files:
        file.write_bytes(b"trained further")
        keys.add(model_key(spec))
    assert len(keys) == 4
