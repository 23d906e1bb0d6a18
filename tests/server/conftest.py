from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.models import builders
from tests.support.serving import Puppet, client, server_over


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
