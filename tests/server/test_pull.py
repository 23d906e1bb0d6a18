import threading

import ollama
import pytest

from tests.models import builders
from tests.support.hub import cut, serving


@pytest.fixture
def hub(hub):
    hub.add("org/small", {"small-Q4_K_M.gguf": builders.content(builders.model)})
    return hub


@pytest.fixture
def official(hub, http):
    return ollama.Client(str(http.base_url))


def test_a_pull_reports_progress_and_lists_the_model(official):
    *progress, last = official.pull("org/small", stream=True)
    assert last.status == "success"
    assert any(step.total and step.completed == step.total for step in progress)
    assert [model.model for model in official.list().models] == ["org/small:Q4_K_M", "tiny"]
    assert official.pull("org/small").status == "success"


def test_a_missing_repository_is_an_error(official):
    with pytest.raises(ollama.ResponseError, match="org/absent"):
        official.pull("org/absent")


def test_a_pull_takes_no_folder_and_no_other_host(official, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = builders.write_files(tmp_path / "org/local", builders.checkpoint_files())
    with serving() as other:
        for name in (str(folder), "org/local", f"{other.url}/org/small"):
            with pytest.raises(ollama.ResponseError):
                official.pull(name)
        assert not other.requests
    assert len(official.list().models) == 1


def test_a_pull_whose_client_left_can_be_finished(official, hub):
    release = threading.Event()
    hub.fail("/resolve/", cut(100, release))
    steps = official.pull("org/small", stream=True)
    next(steps)
    steps.close()
    release.set()
    assert official.pull("org/small").status == "success"
