import time

import pytest

from termchat.core import protocol as p
from termchat.engine.kv import snapshots
from termchat.system.cache import Cache
from tests.support.driver import Driver, chat
from tests.support.tiny import tiny_model

LONG = chat("a long question " * 60, owner="first")


@pytest.fixture
def model(tmp_path):
    return tiny_model(tmp_path / "model.gguf")


def answer(cache, model, prompt=LONG, *, options=None, **details):
    with Driver(cache) as driver:
        driver.load(model, threads=1, **(options or {}))
        return driver.generate(prompt, **{"max_tokens": 8, "seed": 3, **details})


def entries(folders):
    return sorted(folders.cache.glob("entries/[!.]*"))


def test_a_restart_computes_one_token(cache, model):
    first, second = answer(cache, model), answer(cache, model)
    assert second.usage.cached_tokens == first.usage.prompt_tokens - 1
    assert second.text == first.text


def test_a_larger_context_keeps_the_snapshot(cache, model):
    answer(cache, model, options={"ctx": 2048})
    assert answer(cache, model, options={"ctx": 4096}).usage.cached_tokens > 900


def test_leaving_a_conversation_saves_it(cache, model, folders):
    with Driver(cache) as driver:
        driver.load(model, threads=1)
        driver.generate(LONG, max_tokens=1)
        driver.generate(chat("other", owner="second"), max_tokens=1)
        wait_for_entry(folders)
        assert driver.generate(LONG, max_tokens=1).usage.cached_tokens > 900


def test_an_idle_engine_saves(cache, model, folders, monkeypatch):
    monkeypatch.setattr(snapshots, "IDLE_AFTER_S", 0)
    monkeypatch.setattr(snapshots, "_IDLE_SAVE_ADVANTAGE", 1)
    with Driver(cache) as driver:
        driver.load(model, threads=1)
        driver.generate(LONG, max_tokens=1)
        assert wait_for_entry(folders).suffix == ".first"


def wait_for_entry(folders):
    while not entries(folders):
        time.sleep(0.01)
    return entries(folders)[0]


def test_a_snapshot_that_would_take_too_long_is_not_written(cache, model, folders, monkeypatch):
    monkeypatch.setattr(snapshots, "_BYTES_PER_S", 1000)
    answer(cache, model)
    assert entries(folders) == []


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-999], lambda d: d[:9999] + b"?" + d[10000:], bytes.lower]
)
def test_a_damaged_snapshot_is_dropped_silently(cache, model, folders, damage):
    first = answer(cache, model)
    (entry,) = entries(folders)
    entry.write_bytes(damage(entry.read_bytes()))
    second = answer(cache, model)
    assert (second.usage.cached_tokens, second.text) == (0, first.text)
    assert not second.of(p.NoticeRaised)


def test_another_model_of_the_same_shape_does_not_get_the_snapshot(cache, model):
    answer(cache, model)
    assert answer(cache, tiny_model(model, seed=1)).usage.cached_tokens == 0


@pytest.mark.parametrize("options", [{"kv_type": "q8_0"}, {"flash_attention": "on"}])
def test_other_context_settings_do_not_get_the_snapshot(cache, model, options):
    answer(cache, model)
    assert answer(cache, model, options=options).usage.cached_tokens == 0


def test_a_prompt_without_a_conversation_leaves_nothing(cache, model, folders):
    answer(cache, model, chat("a long question " * 60))
    assert entries(folders) == []


def test_the_cache_limit_holds(model, folders):
    answer(Cache(folders.cache, 10_000), model)
    assert entries(folders) == []


def test_a_deterministic_request_is_replayed_with_its_probabilities(cache, model):
    first, second = (answer(cache, model, replay=True, n_probs=3) for _ in range(2))
    assert (first.end.replayed, second.end.replayed) == (False, True)
    assert (second.text, second.probabilities) == (first.text, first.probabilities)
    assert (second.end.seed, second.end.reason) == (3, "length")


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 4},
        {"top_k": 3},
        {"prompt": chat("other")},
        {"replay": False},
        {"options": {"template": "chatml"}},
    ],
)
def test_any_difference_generates_anew(cache, model, change):
    answer(cache, model, replay=True)
    assert not answer(cache, model, **{"replay": True, **change}).end.replayed


def test_random_and_cancelled_replies_are_not_replayed(cache, model):
    with Driver(cache) as driver:
        driver.load(model, threads=1)
        asked = {"replay": True, "max_tokens": 9}
        driver.generate("go", seed=1, watch=driver.after(2, p.TokenGenerated, p.Cancel), **asked)
        assert len(driver.generate("go", seed=1, **asked).text) == 9
        assert not any(driver.generate("go", **asked).end.replayed for _ in range(2))
