"""LoRA adapters, against a model that has the same change merged into its weights."""

import shutil

import gguf
import numpy as np
import pytest

from termchat.core.errors import TermchatError
from termchat.core.loading import LoadOptions
from termchat.models.gguf.adapters import Adapter, adapters_in
from termchat.runtime.models.resolver import ModelResolver
from termchat.runtime.workspace import Flags, Workspace
from tests.support.driver import Driver, chat
from tests.support.tiny import WIDTH, tiny_model

TARGET, RANK = "blk.0.attn_v.weight", 4
PROMPT = chat("abc " * 150, owner="owner")


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model.gguf")


def write_adapter(path, *, seed=0, architecture="llama", width=WIDTH, **metadata):
    """Returns the change that it makes to `TARGET`."""
    random = np.random.default_rng(seed)
    down, up = (random.normal(0, 0.3, s).astype("f4") for s in [(RANK, width), (width, RANK)])
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for key, value in metadata.items():
        writer.add_array(key, value)
    writer.add_tensor(f"{TARGET}.lora_a", down)
    writer.add_tensor(f"{TARGET}.lora_b", up)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return up @ down


def chances(driver, path, **options):
    driver.load(path, threads=1, **options)
    reply = driver.generate(PROMPT, max_tokens=1, n_probs=8, temperature=0)
    return dict(reply.probabilities[0].top)


def test_adapters_at_their_scales_equal_the_merged_model(driver, model, tmp_path):
    first, second = tmp_path / "a.gguf", tmp_path / "b.gguf"
    change = write_adapter(first) - 0.5 * write_adapter(second, seed=1)
    merged = shutil.copy(model, tmp_path / "merged.gguf")
    (tensor,) = [each for each in gguf.GGUFReader(merged, "r+").tensors if each.name == TARGET]
    tensor.data[:] += change
    adapted = chances(driver, model, lora=(str(first), f"{second}:-0.5"))
    assert adapted == pytest.approx(chances(driver, merged), rel=0.02)
    assert adapted != pytest.approx(chances(driver, model), rel=0.02)


def test_no_cache_serves_another_adapter_or_scale(model, cache, tmp_path):
    def reused(*lora):
        with Driver(cache) as driver:
            driver.load(model, threads=1, lora=lora)
            reply = driver.generate(PROMPT, max_tokens=2, temperature=0, replay=True)
        return reply.end.replayed or reply.usage.cached_tokens > 0

    write_adapter(path := tmp_path / "a.gguf")
    runs = [reused(), reused(str(path)), reused(f"{path}:0.5"), reused(f"{path}:1")]
    write_adapter(path, seed=1)
    assert [*runs, reused(str(path))] == [False, False, False, True, False]


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ({"architecture": "gemma3"}, "adapts a gemma3 model, but this one is llama"),
        ({"width": 32}, "a.gguf does not load with this model .*incorrect shape"),
        ({"adapter.alora.invocation_tokens": [1, 2]}, "activated LoRA"),
    ],
)
def test_an_adapter_for_something_else_is_refused_by_cause(driver, model, tmp_path, details, cause):
    write_adapter(tmp_path / "a.gguf", **details)
    with pytest.raises(TermchatError, match=cause):
        driver.load(model, lora=(str(tmp_path / "a.gguf"),))


def test_a_file_that_is_no_adapter_is_refused(driver, model, tmp_path):
    for file, cause in [(model, "not a LoRA adapter"), (tmp_path / "absent.gguf", "absent.gguf")]:
        with pytest.raises(TermchatError, match=cause):
            driver.load(model, lora=(str(file),))


@pytest.mark.parametrize(
    ("text", "name", "scale"),
    [
        ("a.gguf", "a.gguf", 1),
        ("a.gguf:.5", "a.gguf", 0.5),
        ("a.gguf: 0,75", "a.gguf", 0.75),
        (r"C:\loras\a.gguf", r"C:\loras\a.gguf", 1),
        (r"C:\a.gguf:2", r"C:\a.gguf", 2),
    ],
)
def test_a_scale_is_told_from_the_path(text, name, scale):
    ((path, found),) = adapters_in(LoadOptions(lora=(text,)))
    assert Adapter(str(path), found) == (name, scale)


def test_the_flag_belongs_to_the_first_model_chosen(model, tmp_path):
    resolver = ModelResolver(Workspace(Flags(loading={"lora": ("a.gguf",)})))
    paths = [model, tiny_model(tmp_path / "other.gguf"), model]
    chosen = [resolver.resolve(str(path)).spec.options.lora for path in paths]
    assert chosen == [("a.gguf",), (), ("a.gguf",)]
