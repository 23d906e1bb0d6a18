from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models import builders
from tests.support.serving import Puppet, client, server_over
from tests.support.tiny import tiny_bert, tiny_model


@pytest.fixture
def puppet(folders):
    """With one listed model, named `tiny`."""
    builders.model(folders.models / "tiny.gguf")
    return Puppet()


@pytest.fixture
def http(puppet):
    with server_over(puppet, capacity=1) as url, client(url) as made:
        yield made


@pytest.fixture
def later():
    """Starts a call on another thread, so that the test can play the engine meanwhile."""
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def live(folders):
    """A client of the real engine, with the tiny models `talker` and `bert`."""
    folders.models.mkdir(parents=True)
    tiny_model(folders.models / "talker.gguf", says=" abcdefgh")
    tiny_bert(folders.models / "bert.gguf")
    with server_over(None, threads=1) as url, client(url) as made:
        yield made
