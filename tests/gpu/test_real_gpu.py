"""Needs a build of llama.cpp for a discrete GPU that nothing else is using: `make test-gpu`."""

import re
import subprocess
from contextlib import ExitStack
from ctypes import c_size_t, c_void_p

import pytest

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message
from termchat.engine import hardware
from termchat.engine.native import context, devices
from termchat.models.gguf.header import read_header
from termchat.models.memory import fit
from termchat.models.memory.free import FreeMemory
from tests.support import tiny
from tests.support.driver import Driver, chat
from tests.support.samples import disc, encoded
from tests.support.serving import TERMCHAT, client, environment, termchat_server

MB = 10**6
QUESTION = "What is the capital of France?"


def free():
    return hardware.gpus()[0].free


@pytest.fixture
def driver(real_gpu):
    with Driver() as driver:
        yield driver


@pytest.fixture
def leave_free(real_gpu):
    """Fills the card, as another program would."""
    kind = devices.bound("ggml-base", "dev_buffer_type", c_void_p, c_void_p)
    allocate = devices.bound("ggml-base", "buft_alloc_buffer", c_void_p, c_void_p, c_size_t)
    release = devices.bound("ggml-base", "buffer_free", None, c_void_p)
    buffer_type = kind(devices.device_list([real_gpu.name])[0])
    with ExitStack() as held:
        yield lambda size: held.callback(release, allocate(buffer_type, free() - size))


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """2.4 GB, nearly all of it experts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny, "HIDDEN", 8192)
        patch.setattr(tiny, "LAYERS", 6)
        return tiny.tiny_model(tmp_path_factory.mktemp("gpu") / "mixture.gguf", experts=64)


def likeliest(driver, prompt):
    return dict(driver.generate(prompt, max_tokens=1, n_probs=3).probabilities[0].top)


def test_doctor_names_the_gpu(real_gpu, tmp_path):
    report = subprocess.check_output([*TERMCHAT, "doctor"], env=environment(tmp_path), text=True)
    assert re.search(rf"GPU +{re.escape(real_gpu.description)} as {real_gpu.name}, ", report)


@pytest.mark.parametrize("layers", [-1, 10])
def test_a_real_model_answers_as_on_the_cpu(driver, text_model, layers):
    driver.load(text_model.path, ctx=1024, gpu_layers=0)
    expected = likeliest(driver, QUESTION)
    loaded = driver.load(text_model.path, ctx=1024, gpu_layers=layers)
    assert loaded.end.info.device == "GPU" and not loaded.of(p.NoticeRaised)
    assert likeliest(driver, QUESTION)["The"] == pytest.approx(expected["The"], abs=0.05)
    replies = driver.together(*[(QUESTION, {"temperature": 0})] * 8)
    assert all("Paris" in reply.text for reply in replies)


def test_the_fit_covers_what_a_process_takes_of_the_card(real_gpu, text_model, tmp_path):
    before = free()
    with termchat_server(tmp_path, "-m", str(text_model.path), "--ctx", "8192") as (url, _):
        ask(url)
        taken = before - free()
    options = fit.LoadOptions(ctx=8192, parallel=8)
    placed = fit.plan_offload(text_model.header, None, options, 8192, FreeMemory(0, taken))
    print(f"{taken / MB:.0f} MB taken")
    assert taken > text_model.size and placed.layers <= len(text_model.header.layer_sizes)


def test_with_no_gpu_layers_a_process_takes_nothing_of_the_card(real_gpu, text_model, tmp_path):
    before = free()
    with termchat_server(tmp_path, "-m", str(text_model.path), "--gpu-layers", "0") as (url, _):
        ask(url)
        assert before - free() < 20 * MB


def ask(url):
    with client(url) as http:
        messages = [{"role": "user", "content": QUESTION * 100}]  # llama.cpp offloads a long one
        body = {"messages": messages, "max_tokens": 4}
        http.post("/v1/chat/completions", json=body).raise_for_status()


def test_few_rows_of_logits_save_memory(driver, family_model, monkeypatch):
    def taken():
        before = free()
        driver.load(family_model, ctx=4096)
        after = free()
        driver.unload()
        return before - after

    taken()  # the first load also pays for the driver's kernels
    few = taken()
    monkeypatch.setattr(context, "MOST_OUTPUTS", fit.GPU_BATCH)
    saved, rows = taken() - few, fit.GPU_BATCH - fit.MOST_OUTPUTS
    print(f"{saved / MB:.0f} MB saved")
    assert saved == pytest.approx(rows * read_header(family_model).vocabulary * 4, rel=0.1)


@pytest.mark.parametrize("layers", [-1, 99], ids=["as planned", "after loads that fail"])
def test_experts_that_do_not_fit_stay_on_the_cpu(driver, mixture, leave_free, layers):
    prompt = "abc " * 200
    driver.load(mixture, ctx=2048, gpu_layers=0)
    expected = likeliest(driver, prompt)
    leave_free(2200 * MB)
    loaded = driver.load(mixture, ctx=2048, gpu_layers=layers)
    assert "too small for all experts" in loaded.of(p.NoticeRaised)[0].message
    assert likeliest(driver, prompt) == pytest.approx(expected, rel=0.05)


def test_a_card_that_is_full_leaves_the_model_on_the_cpu(driver, text_model, leave_free):
    leave_free(100 * MB)
    loaded = driver.load(text_model.path, ctx=1024)
    assert loaded.end.info.device == "CPU" and "0 of 31" in loaded.of(p.NoticeRaised)[0].message
    assert "Paris" in driver.generate(QUESTION, temperature=0, max_tokens=9).text


@pytest.mark.parametrize("kind", ["qwen2vl", "gemma3"])
def test_an_image_is_seen_as_on_the_cpu(driver, tmp_path, kind):
    files = (
        tiny.tiny_model(tmp_path / "m.gguf", kind),
        tiny.tiny_projector(tmp_path / "p.gguf", kind),
    )
    prompt = chat(Message.of("user", "look", (ImagePart("red.png", encoded(disc("red"))),)))
    driver.load(*files, gpu_layers=0, image_detail="fast")
    expected = likeliest(driver, prompt)
    assert driver.load(*files, image_detail="fast").end.info.device == "GPU"
    assert likeliest(driver, prompt) == pytest.approx(expected, rel=0.05)
