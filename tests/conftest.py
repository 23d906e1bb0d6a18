import pytest
from hypothesis import HealthCheck, settings

from termchat.system.folders import Folders

pytest_plugins = ["tests.support.real_models"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

OTHER_PROGRAMS = ("HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "LLAMA_CACHE", "OLLAMA_MODELS")


@pytest.fixture(autouse=True)
def folders(tmp_path_factory, monkeypatch):
    """Gives each test a home of its own, away from the developer's files and models."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TERMCHAT_HOME", str(home / "termchat"))
    for name in (*OTHER_PROGRAMS, "XDG_CACHE_HOME", "NO_COLOR", "VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)
    return Folders.locate()
