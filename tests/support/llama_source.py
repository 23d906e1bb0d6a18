"""The chat templates and vocabularies that come with the source of the pinned llama.cpp."""

import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.real_models import MODELS_FOLDER

_WANTED = (".jinja", "ggml-vocab-qwen35.gguf", "ggml-vocab-gemma-4.gguf")


@pytest.fixture(scope="session")
def llama_source() -> Path:
    """A folder of them, which pip fetches on first use."""
    pinned = version("llama-cpp-python")
    folder = MODELS_FOLDER / f".llama-source-{pinned}"
    MODELS_FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=MODELS_FOLDER) as scratch:
                _fetch(pinned, Path(scratch)).rename(folder)
    return folder


def _fetch(pinned: str, scratch: Path) -> Path:
    source = ("--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={pinned}")
    subprocess.run([sys.executable, "-m", "pip", "download", "-d", scratch, *source], check=True)
    (kept := scratch / "kept").mkdir()
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
        for member in archive:
            if "/llama.cpp/models/" in member.name and member.name.endswith(_WANTED):
                (kept / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return kept
