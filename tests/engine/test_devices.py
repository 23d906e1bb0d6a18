"""What llama.cpp is asked to do with a GPU. Its CPU device stands in for one."""

import re
from bisect import bisect_left
from dataclasses import replace

import psutil
import pytest

from termchat.core import protocol as p
from termchat.core.errors import NoMemoryError, TermchatError
from termchat.engine import chat_model, hardware
from termchat.engine.native import devices, library
from termchat.engine.native.context import Context, Run
from termchat.engine.native.weights import Weights
from termchat.engine.scheduling.batching import BatchCosts, Draft
from termchat.engine.scheduling.speculation import Speculator
from termchat.models.gguf.header import read_header
from termchat.models.memory import fit
from termchat.models.memory import gpu as gpu_build
from termchat.models.memory.free import FreeMemory
from tests.support.driver import chat
from tests.support.tiny import HIDDEN, WIDTH, tiny_model, tiny_projector

METAL_FAILURE = b"ggml_metal_synchronize: error: command buffer 0 failed with status 5\n"


@pytest.fixture
def llama_log():
    """All that llama.cpp logs, at any level."""
    lines = []
    library.start()
    callback = library.llama.llama_log_callback(lambda _, text, __: lines.append(text))
    library.llama.llama_log_set(callback, None)
    yield lambda: b"".join(lines).decode(errors="replace")
    library.llama.llama_log_set(library._log_callback, None)


@pytest.fixture
def gpu(monkeypatch):
    """Offers a GPU with this many bytes free."""

    (cpu,) = (device for device in devices.devices() if device.kind == "cpu")

    def offer(free):
        monkeypatch.setattr(gpu_build, "build_has_backend", lambda: True)
        monkeypatch.setattr(devices, "devices", lambda: [replace(cpu, kind="gpu", free=free)])

    return offer


def test_llama_cpp_lists_the_cpu_with_its_memory():
    (cpu,) = (device for device in devices.devices() if device.kind == "cpu")
    assert (cpu.name, cpu.backend, cpu.address) == ("CPU", "CPU", "")
    assert cpu.total == pytest.approx(psutil.virtual_memory().total, rel=0.01)


@pytest.mark.parametrize(("layers", "device"), [(-1, "GPU"), (2, "GPU"), (0, "CPU")])
def test_llama_cpp_is_given_the_gpu_only_if_layers_go_there(tiny, gpu, llama_log, layers, device):
    gpu(10**10)
    driver = tiny(options={"gpu_layers": layers})
    assert driver.loaded.end.info.device == device and not driver.loaded.of(p.NoticeRaised)
    assert ("using device" in llama_log()) == (device == "GPU")
    assert len(driver.generate("go", max_tokens=3).text) == 3


@pytest.mark.parametrize(
    ("integrated", "options", "mode"),
    [
        (False, {}, "mmap"),
        (True, {}, "none"),
        (True, {"mlock": True}, "mlock"),
        (True, {"gpu_layers": 0}, "mmap"),
    ],
)
def test_a_model_is_not_mapped_for_an_integrated_gpu(
    tiny, gpu, llama_log, monkeypatch, integrated, options, mode
):
    gpu(10**10)
    if integrated:
        monkeypatch.setattr(devices, "suits_mapping", lambda _: False)
    tiny(options=options)
    assert f"(load_mode = {mode})" in llama_log()


def test_with_no_gpu_layers_no_card_is_even_asked_for_its_memory(tiny, gpu, monkeypatch):
    gpu(10**10)
    monkeypatch.setattr(devices, "devices", None)
    assert tiny(options={"gpu_layers": 0}).loaded.end.info.device == "CPU"


def test_layers_that_are_asked_for_without_a_gpu_give_a_notice(tiny, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda _: [])
    assert "no GPU" in tiny(options={"gpu_layers": 9}).loaded.of(p.NoticeRaised)[0].message


def test_fewer_gpu_layers_are_tried_until_the_model_loads(tiny, gpu, monkeypatch):
    tried = []

    def short_of_memory(path, header, options, placement, progress):
        tried.append(placement.layers)
        if placement.layers > 1:
            raise NoMemoryError("model", "out of memory")
        return Weights(path, header, options, placement, progress)

    gpu(10**10)
    monkeypatch.setattr(chat_model, "Weights", short_of_memory)
    outcome = tiny().loaded
    assert tried == [3, 2, 1]
    assert "Only 1 of 3 layers" in outcome.of(p.NoticeRaised)[0].message


def test_a_wrong_projector_is_tried_once(driver, gpu, tmp_path, monkeypatch):
    loads, model = [], tiny_model(tmp_path / "model.gguf")
    gpu(10**10)
    monkeypatch.setattr(chat_model, "Weights", lambda *given: loads.append(1) or Weights(*given))
    with pytest.raises(TermchatError, match=r"p\.gguf does not load with this model .*future9"):
        driver.load(model, tiny_projector(tmp_path / "p.gguf", "future9"))
    assert len(loads) == 1


def test_a_mixture_that_does_not_fit_leaves_experts_on_the_cpu(driver, gpu, llama_log, tmp_path):
    path, options = tiny_model(tmp_path / "mixture.gguf", experts=4), {"ctx": 256, "parallel": 1}
    header = read_header(path)
    assert header.expert_sizes == dict.fromkeys((0, 1), 4 * 3 * HIDDEN * WIDTH * 4)
    driver.load(path, gpu_layers=0, **options)
    expected = driver.generate("go", max_tokens=8, top_k=1).text

    def whole(vram):
        placed = fit.plan_offload(header, None, driver.model.options, 256, FreeMemory(0, vram))
        return placed.layers == 3 and not placed.cpu_experts

    gpu(bisect_left(range(10**10), True, key=whole) - 1)
    (notice,) = driver.load(path, **options).of(p.NoticeRaised)
    moved = re.findall(r"tensor (\S+) \(.*\) buffer type overridden", llama_log())
    assert sorted(moved) == [f"blk.0.ffn_{part}_exps.weight" for part in ("down", "gate", "up")]
    assert "1 of the layers" in notice.message
    assert driver.generate("go", max_tokens=8, top_k=1).text == expected


def test_drafts_and_scoring_stay_within_the_rows_of_logits(tiny, batches, llama_log, monkeypatch):
    monkeypatch.setattr(BatchCosts, "cost", lambda *_: 1.0)  # as on a GPU
    monkeypatch.setattr(Speculator, "draft", lambda _, n: Draft([ord("a")] * n, [1.0] * n))
    driver = tiny(says="a", options={"batch": 512, "parallel": 8})
    assert re.search(r"n_outputs_max += 64\n", llama_log())
    prompts = [chat(f"{n}" + "a" * 80) for n in range(8)]
    outcomes = driver.together(*((prompt, {"max_tokens": 120}) for prompt in prompts))
    assert [outcome.text for outcome in outcomes] == ["a" * 120] * 8
    assert max(sum(run.outputs for run in runs) for runs in batches) == 64
    scored = driver.run(lambda id_: p.Score(id_, driver.model, chat("go", "a" * 200), 1)).end
    assert len(scored.tokens) == 200


def test_a_batch_with_too_many_outputs_is_refused_rather_than_fatal(tiny, monkeypatch):
    decode = Context.decode
    monkeypatch.setattr(Context, "decode", lambda self, _: decode(self, [Run(0, 0, [1] * 65, 65)]))
    with pytest.raises(TermchatError, match="65 outputs"):
        tiny(options={"batch": 512}).generate("go")


def test_after_metal_fails_a_batch_the_next_request_gets_a_new_context(tiny, monkeypatch):
    """Metal's decode succeeds, its wait logs the failure, and its context never works again."""
    driver, contexts, synchronize = tiny(), [], library.llama.llama_synchronize
    expected = driver.generate("go", max_tokens=5, top_k=1).text
    decode = Context.decode

    def wait(handle):
        synchronize(handle)
        if contexts[-1] is contexts[0]:
            library._log_callback(4, METAL_FAILURE, None)

    monkeypatch.setattr(Context, "decode", lambda c, runs: (contexts.append(c), decode(c, runs)))
    monkeypatch.setattr(library.llama, "llama_synchronize", wait)
    with pytest.raises(TermchatError, match="command buffer 0 failed"):
        driver.generate("go", max_tokens=5, top_k=1)
    assert driver.generate("go", max_tokens=5, top_k=1).text == expected
