import pytest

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
