"""Fixtures for the real test models, which termchat's own pull fetches on first use."""

import os
from functools import cache
from pathlib import Path

import platformdirs
import pytest

from termchat.models.catalog.catalog import Catalog, ModelEntry
from termchat.models.catalog.starters import EMBEDDER
from termchat.models.gguf.checks import USABLE
from termchat.runtime.pull import pull

TEXT = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER_TEXT = "HuggingFaceTB/SmolLM2-360M-Instruct"
FULL_SIZE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
THINKING = "HuggingFaceTB/SmolLM3-3B"
TOOLS = "ibm-granite/granite-4.0-350m"
EMBEDDING = "sentence-transformers/all-MiniLM-L6-v2"
VISION = "HuggingFaceTB/SmolVLM-256M-Instruct"

# Found at import, before each test is given a home of its own.
MODELS_FOLDER = Path(
    os.environ.get("TERMCHAT_TEST_MODELS") or platformdirs.user_cache_path("termchat-test-models")
).absolute()


@cache
def real_model(repo: str, quantisation: str = "Q8_0") -> ModelEntry:
    name = pull(f"{repo}:{quantisation}", MODELS_FOLDER, lambda _: None)
    return Catalog(MODELS_FOLDER).find(name, USABLE)


@pytest.fixture(scope="session")
def text_model() -> ModelEntry:
    return real_model(TEXT)


@pytest.fixture(scope="session")
def vision_model() -> ModelEntry:
    return real_model(VISION)


@pytest.fixture(scope="session")
def tool_model() -> ModelEntry:
    return real_model(TOOLS)


@pytest.fixture(scope="session")
def large_model() -> ModelEntry:
    return real_model(THINKING, "Q4_0")


@pytest.fixture(scope="session")
def embedding_model() -> ModelEntry:
    return real_model(EMBEDDING)


@pytest.fixture(scope="session")
def search_model() -> ModelEntry:
    """The recommended embedder, which knows many languages."""
    return real_model(EMBEDDER.reference)
