"""The installer's trial of a build, on the real llama.cpp."""

import math

import llama_cpp
import pytest

from scripts.install import trial
from scripts.install.llama import pinned_version
from termchat.engine.native import library


@pytest.fixture(autouse=True)
def _started():
    library.start()


@pytest.fixture
def gpu(monkeypatch):
    """The CPU stands in for it. Append a function to change what it computes."""
    changes, evaluate = [], llama_cpp.Llama.eval

    def changed(model, tokens):
        evaluate(model, tokens)
        for change in changes * bool(model.model_params.n_gpu_layers):
            model.scores[: model.n_tokens] = change(model.scores[: model.n_tokens])

    monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
    monkeypatch.setattr(llama_cpp.Llama, "eval", changed)
    return changes


def test_the_build_in_use_passes_but_not_as_another_version_or_for_a_gpu():
    trial.main(pinned_version())
    with pytest.raises(SystemExit, match="is installed"):
        trial.main("0.0.1")
    with pytest.raises(SystemExit, match="no GPU"):
        trial.main(pinned_version(), "gpu")


@pytest.mark.parametrize("fault", [lambda rows: rows * math.nan, lambda rows: rows[:, ::-1].copy()])
def test_a_gpu_may_round_but_must_not_compute_nonsense(gpu, fault):
    gpu.append(lambda rows: rows.round(1))
    trial.main(pinned_version(), "gpu")
    gpu.append(fault)
    with pytest.raises(SystemExit, match="nonsense"):
        trial.main(pinned_version(), "gpu")
