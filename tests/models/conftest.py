import pytest

from termchat.models import hub as hub_client
from termchat.models import places
from tests.support.hub import serving


@pytest.fixture(autouse=True)
def no_ollama_service(monkeypatch, tmp_path):
    monkeypatch.setattr(places, "_OLLAMA_SERVICE", tmp_path / "no-service")


@pytest.fixture
def hub(monkeypatch):
    with serving() as served:
        monkeypatch.setenv("HF_ENDPOINT", served.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub_client, "FIRST_DELAY_S", 0.001)
        yield served
