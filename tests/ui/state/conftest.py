import pytest

from termchat.models.catalog import locations
from tests.support.scripted import install
from tests.ui.state.rig import close_rigs, open_rig


@pytest.fixture(autouse=True)
async def closing(folders, unexpected):
    yield
    await close_rigs()


@pytest.fixture
def plain(folders, monkeypatch, tmp_path):
    """The user's only model, which reads text."""
    monkeypatch.setattr(locations, "_OLLAMA_SERVICE", tmp_path / "no-service")
    return install(folders.models, "plain", metadata={"general.sampling.top_k": 7})


@pytest.fixture
def seeing(folders, plain):
    return install(folders.models, "seeing", vision=True)


@pytest.fixture
async def rig(plain):
    return await open_rig(model="plain")
