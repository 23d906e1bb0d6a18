from contextlib import closing

import pytest

from tests.remote.driving import Driver
from tests.support.serving import scripted_remote


@pytest.fixture
def driver(monkeypatch):
    monkeypatch.delenv("TERMCHAT_REMOTE_KEY", raising=False)
    made = Driver()
    with closing(made.engine):
        yield made


@pytest.fixture
def remote():
    with scripted_remote() as served:
        yield served
