import pytest

from termchat.engine.context import Context
from termchat.system.cache import Cache
from tests.support.driver import Driver
from tests.support.tiny import tiny_model


@pytest.fixture
def cache(folders):
    return Cache(folders.cache)


@pytest.fixture
def driver():
    with Driver() as driver:
        yield driver


@pytest.fixture
def batches(monkeypatch):
    """The runs of each batch that llama.cpp is given."""
    seen, decode = [], Context.decode
    monkeypatch.setattr(
        Context, "decode", lambda self, runs: (seen.append(runs), decode(self, runs))
    )
    return seen


@pytest.fixture
def tiny(driver, tmp_path):
    """Loads a tiny model into `driver`."""

    def load(kind="llama", *, options=None, name="tiny", **details):
        path = tiny_model(tmp_path / f"{name}.gguf", kind, **details)
        driver.loaded = driver.load(path, **{"threads": 1, **(options or {})})
        return driver

    return load


@pytest.fixture(scope="module")
def smol(text_model):
    with Driver() as driver:
        driver.load(text_model.path, ctx=1024)
        yield driver
