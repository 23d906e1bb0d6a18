"""Each refusal runs in a process whose memory and CPU time are capped."""

import subprocess
import sys

import pytest

from tests.support import samples

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (700 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from pathlib import Path
from termchat.core.errors import TermchatError
from termchat.media import extraction
from termchat.media.attachments import load_attachment
from termchat.media.files import read_stream
from termchat.store.sessions.file import SessionFile
path = Path(sys.argv[1])
try:
    {}
except TermchatError as error:
    print(error.message)
"""


def capped(statement, path):
    command = [sys.executable, "-c", CAPPED.format(statement), path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    "data",
    [samples.png_bomb(), b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\2\2D\1\0;"],
    ids=["png", "gif"],
)
def test_a_decompression_bomb_is_refused(tmp_path, data):
    (tmp_path / "bomb").write_bytes(data)
    assert "bomb has more than the limit of 200 megapixels" in capped(
        "load_attachment(path)", tmp_path / "bomb"
    )


def test_a_picture_just_within_the_limit_opens(tmp_path):
    (tmp_path / "map").write_bytes(samples.raw_png(16_320, 12_240, 1, 0, bytes(2040)))
    assert capped("print(load_attachment(path)[0].kind)", tmp_path / "map") == "image\n"


def test_a_pdf_that_inflates_without_measure_is_stopped(tmp_path):
    (tmp_path / "bomb").write_bytes(samples.pdf_bomb(200))
    message = capped("extraction.MAX_MEMORY = 10**8; load_attachment(path)", tmp_path / "bomb")
    assert "bomb takes more than the limit" in message


def test_an_oversized_attachment_is_refused_unread(tmp_path):
    message = capped("load_attachment(path)", sparse(tmp_path / "film", 10**10))
    assert "film is larger than the limit of 100 MB" in message


def test_an_endless_stream_is_refused(tmp_path):
    message = capped("read_stream(path.open('rb'), 'stdin')", sparse(tmp_path / "flood", 10**10))
    assert "stdin is larger than the limit of 100 MB" in message


def test_an_oversized_session_is_refused_unread(tmp_path):
    message = capped("SessionFile(path).read()", sparse(tmp_path / "big.toml", 10**10))
    assert "big.toml is larger than the limit of 200 MB" in message


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 10**6,
        "a = " + "{b = " * 10**6,
        "a" + ".a" * 10**6 + " = 1",
        "a = " + "[" * 40 + "]" * 40,
    ],
    ids=["arrays", "tables", "dots", "just over"],
)
def test_deeply_nested_toml_is_refused(tmp_path, text):
    (tmp_path / "deep.toml").write_text(text)
    message = capped("SessionFile(path).read()", tmp_path / "deep.toml")
    assert "deep.toml is nested deeper than the limit of 32 levels" in message
