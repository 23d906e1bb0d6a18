import pytest

from termchat.store.sessions.file import SessionFile
from tests.support.real_models import MODELS_FOLDER


@pytest.fixture
def with_models(folders, text_model, vision_model):
    """As if both had been pulled."""
    folders.models.parent.mkdir(parents=True, exist_ok=True)
    folders.models.symlink_to(MODELS_FOLDER)


@pytest.fixture
def saved(folders):
    """Reads the only conversation from the disk, or gives None."""
    return lambda: next(
        (SessionFile(path).read() for path in folders.sessions.glob("*.toml")), None
    )
