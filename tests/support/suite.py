"""A pytest plugin that marks each test by what it uses, and sets up the suite's process.

`slow` tests use a real model, a real terminal or pip, and `large`, `gpu` and `agents` ones run only
when asked for. A test is `quick` unless it is slow, works the whole app, starts a process or is
property-based. Nobody marks one by hand.
"""

import gc
import inspect
import os
import signal
import subprocess
from functools import cache

import hypothesis
import pytest
from hypothesis import stateful

from tests.support import real_models
from tests.support.terminal import Terminal

_SLOW_FIXTURES = {
    "text_model",
    "vision_model",
    "tool_model",
    "embedding_model",
    "installation",
    "llama_source",
    "terminals",
}
_LENGTHY = set(map(id, (subprocess, hypothesis.given, stateful.run_state_machine_as_test)))
_ON_REQUEST = {"large_model": "large", "real_gpu": "gpu", "coding_agent": "agents"}
_HIDING_GPUS = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
_HIDING_GPUS |= {"GGML_VK_VISIBLE_DEVICES": "", "GGML_METAL_DEVICES": "0"}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: uses a real model or terminal (set automatically)")
    config.addinivalue_line("markers", "quick: tests one part by example (set automatically)")
    config.addinivalue_line("markers", "large: uses a model of 3B parameters")
    config.addinivalue_line("markers", "gpu: needs a real GPU")
    config.addinivalue_line("markers", "agents: runs a coding agent from npm")
    if config.option.markexpr != "gpu":
        os.environ.update(_HIDING_GPUS | os.environ)
    # A shell starts a background job with SIGINT ignored, and every program that a test starts
    # would inherit that. A handler that does nothing is not inherited.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)
    # Else each of those programs would compile termchat afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_itemcollected(item):
    extra = [marker for fixture, marker in _ON_REQUEST.items() if fixture in item.fixturenames]
    for marker in extra:
        item.add_marker(marker)
    used = _used_by(item.function)
    if extra or _SLOW_FIXTURES.intersection(item.fixturenames) or id(Terminal) in used:
        item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group("slow"))
    elif not (
        "launch" in item.fixturenames
        or used & _LENGTHY
        or hypothesis.is_hypothesis_test(item.function)
    ):
        item.add_marker(pytest.mark.quick)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The slow tests come last, so that one worker runs them with every core to itself."""
    items.sort(key=_is_slow)


def pytest_collection_finish():
    """Spares the garbage collector from walking over every imported module again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _quick_tests_stay_quick(request, monkeypatch):
    """Fails a test that reaches a model or a terminal in a way that the marking cannot see."""

    def refuse(*_, **__):
        pytest.fail("Use a real model through its fixture, and Terminal in the test's function.")

    if not _is_slow(request.node):
        monkeypatch.setattr(Terminal, "__init__", refuse)
        monkeypatch.setattr(real_models, "pull", refuse)


@pytest.fixture(scope="session")
def real_gpu():
    from termchat.engine import hardware

    found = hardware.gpus()
    assert found, "llama.cpp finds no GPU. termchat doctor says why."
    return found[0]


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


@cache
def _used_by(function):
    """The ids of the globals that a function names, itself or through the tests' helpers."""
    found, used = [inspect.unwrap(function)], set()
    for each in found:
        for value in map(each.__globals__.get, _global_names(each.__code__)):
            used.add(id(value))
            ours = inspect.isfunction(value) and value.__module__.startswith("tests.")
            if ours and inspect.unwrap(value) not in found:
                found.append(inspect.unwrap(value))
    return used


def _global_names(code):
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)
