import gc
import logging

import pytest
from hypothesis import HealthCheck, settings

from termchat.models.catalog import locations
from termchat.models.hub import client as hub_client
from termchat.system.folders import Folders
from tests.support.hub import serving

pytest_plugins = [
    f"tests.support.{name}" for name in ("real_models", "llama_source", "families", "suite")
]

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
    for name in ("TMUX", "SSH_CONNECTION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(locations, "_OLLAMA_SERVICE", home / "no-service")
    return Folders.locate()


@pytest.fixture
def hub(monkeypatch):
    with serving() as served:
        monkeypatch.setenv("HF_ENDPOINT", served.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub_client, "FIRST_DELAY_S", 0.001)
        yield served


@pytest.fixture(autouse=True)
def unexpected():
    """The exceptions that termchat or asyncio logged as unexpected, any of which fails the test.

    The app reports these and goes on. A test that provokes one checks it, and clears the list.
    """
    errors, loggers = [], [logging.getLogger(name) for name in ("termchat.core.errors", "asyncio")]
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: errors.append(handler.format(record))
    for logger in loggers:
        logger.addHandler(handler)
    yield errors
    gc.collect(1)  # asyncio tells of a task's lost exception only when the task is freed
    for logger in loggers:
        logger.removeHandler(handler)
    assert not errors, "\n".join(errors)
