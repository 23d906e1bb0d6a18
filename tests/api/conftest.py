import pytest

import termchat
from tests.support.serving import scripted_remote
from tests.support.tiny import tiny_model


@pytest.fixture
def tiny(tmp_path):
    return tiny_model(tmp_path / "tiny.gguf")


@pytest.fixture
def model(tiny):
    with termchat.load(tiny, threads=1, ctx=512) as loaded:
        yield loaded


@pytest.fixture
def remote():
    with scripted_remote() as scripted:
        yield scripted


@pytest.fixture
def served(remote):
    """The model of `remote`."""
    with termchat.load(remote=remote.url) as loaded:
        yield loaded
