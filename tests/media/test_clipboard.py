"""Against stand-ins for wl-paste and xclip that serve the files of a folder."""

import sys
import threading

import pyperclip
import pytest

from termchat.media import clipboard
from termchat.media.clipboard import clipboard_abilities, clipboard_content, copy_text
from tests.support import samples

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="X11 and Wayland programs")

PROGRAM = """#!/bin/sh
for last; do :; done
cd "$OFFERED"
case $last in --list-types|TARGETS) printf '%s\\n' */*;; *) exec /bin/cat "$last";; esac
"""


@pytest.fixture(autouse=True)
def no_clipboard(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    copy, paste = pyperclip.init_no_clipboard()
    monkeypatch.setattr(pyperclip, "copy", copy)
    monkeypatch.setattr(pyperclip, "paste", paste)


@pytest.fixture(params=[("wl-paste", "WAYLAND_DISPLAY"), ("xclip", "DISPLAY")], ids=lambda p: p[0])
def offer(request, tmp_path, monkeypatch):
    program, variable = request.param
    (tmp_path / program).write_text(PROGRAM)
    (tmp_path / program).chmod(0o700)
    monkeypatch.setenv(variable, "test")
    monkeypatch.setenv("OFFERED", str(tmp_path))

    def put(mime, data):
        (tmp_path / mime).parent.mkdir(exist_ok=True)
        (tmp_path / mime).write_bytes(data)

    return put


def test_an_image_comes_before_files_and_files_before_text(offer, tmp_path):
    picture = samples.circle(tmp_path / "a b.png", "red")
    assert clipboard_content() == ""
    offer("text/plain", "é\r\nb".encode())
    assert clipboard_content() == "é\nb"
    offer("text/uri-list", picture.as_uri().encode() + b"\r\n")
    assert clipboard_content() == [picture]
    offer("image/png", picture.read_bytes())
    assert clipboard_content() == picture.read_bytes()
    assert "text and images" in clipboard_abilities()


def test_another_image_format_arrives_as_png(offer):
    offer("image/bmp", samples.encoded(samples.disc("red"), "BMP"))
    assert clipboard_content().startswith(b"\x89PNG")


def test_without_a_clipboard_nothing_fails():
    assert (clipboard_content(), copy_text("a")) == ("", False)
    assert "OSC 52" in clipboard_abilities()


def test_a_display_without_a_program_gets_advice(monkeypatch):
    monkeypatch.setenv("DISPLAY", "test")
    assert "install wl-clipboard" in clipboard_abilities()


def test_text_is_copied(monkeypatch):
    copied = []
    monkeypatch.setattr(pyperclip, "copy", copied.append)
    monkeypatch.setattr(pyperclip, "paste", lambda: copied[-1])
    assert (copy_text("a\udce9"), copied) == (True, ["a\ufffd"])


def test_a_copy_that_silently_failed_is_not_claimed(monkeypatch):
    monkeypatch.setattr(pyperclip, "copy", lambda text: None)
    monkeypatch.setattr(pyperclip, "paste", lambda: "")
    assert not copy_text("a")


def test_a_clipboard_that_never_answers_is_given_up(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(pyperclip, "paste", released.wait)
    monkeypatch.setattr(clipboard, "TIMEOUT_S", 0.01)
    assert clipboard_content() == ""
    released.set()
