from contextlib import closing

import pytest

from termchat.media import extraction


@pytest.fixture(scope="module")
def _extractor():
    with closing(extraction.Extractor()) as extractor:
        yield extractor


@pytest.fixture
def one_child(_extractor, monkeypatch):
    """Starting a child for each file would take most of these tests' time."""

    class Shared:
        extract, close = _extractor.extract, list

    for module in ("extraction", "sections", "pictures"):
        monkeypatch.setattr(f"termchat.media.{module}.Extractor", Shared)
