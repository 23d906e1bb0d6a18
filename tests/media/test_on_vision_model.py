"""Awkward files, from the command line to a real model's answer."""

import subprocess
import sys

import pytest
from PIL import Image

from tests.support import office, samples
from tests.support.samples import disc, encoded

FILES = {
    "heic": ("red", lambda: samples.heic(disc("red"))),
    "transparent": ("green", lambda: encoded(disc("green", background=(0, 0, 0, 0), mode="RGBA"))),
    "scan": ("blue", lambda: samples.scanned_pdf(disc("blue"))),
    "in a document": ("green", lambda: office.illustrated("Our flag:", disc("green"))),
    "one pixel": ("red", lambda: encoded(Image.new("RGB", (1, 1), "red"))),
    "sliver": ("red", lambda: encoded(Image.new("RGB", (10, 500), "red"))),
}


@pytest.mark.parametrize("form", FILES)
def test_the_model_sees_the_colour(form, vision_model, tmp_path):
    colour, make = FILES[form]
    (tmp_path / "file.dat").write_bytes(make())
    command = [sys.executable, "-c", "from termchat.cli.main import main; main()", "run"]
    command += ["What is the main colour, apart from white? Answer in one word."]
    command += [
        "-m",
        vision_model.path,
        "--mmproj",
        vision_model.mmproj,
        "-a",
        tmp_path / "file.dat",
    ]
    command += [
        "--temperature",
        "0",
        "--max-tokens",
        "16",
        "--image-detail",
        "fast",
    ]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert colour in result.stdout.lower(), result.stderr
