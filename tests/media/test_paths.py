import os
import re
import shlex
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.media import paths
from termchat.media.paths import pasted_paths, typed_path

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX names and quoting")

FORMS = {
    "plain": str,
    "shell-quoted": lambda path: shlex.quote(str(path)),
    "double-quoted": lambda path: f'"{path}"',
    "escaped": lambda path: re.sub(r"([^\w/.])", r"\\\1", str(path)),
    "uri": Path.as_uri,
    "uri with host": lambda path: path.as_uri().replace("file://", "file://localhost"),
    "short uri": lambda path: path.as_uri().replace("file://", "file:"),
    "home": lambda path: f"~/{path.name}",
}
NAMES = ["a.png", "my cat (1).png", "it's 100%20 #1?.png", "照片 🙂.png", "Shot 9.30\u202fAM.png"]


def made(name):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_names_its_file(form):
    for path in map(made, NAMES):
        assert pasted_paths(FORMS[form](path) + " ") == [path]
        assert typed_path(FORMS[form](path), Path("/elsewhere")) == path


@pytest.mark.parametrize("separator", [" ", "\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", FORMS)
def test_several_files_arrive_at_once(form, separator):
    files = [made(name) for name in NAMES]
    assert pasted_paths(separator.join(map(FORMS[form], files))) == files


@given(st.text(st.characters(codec="utf-8", exclude_characters="/\0\r\n"), max_size=20))
def test_any_name_survives_quoting(name):
    path = made(f"x{name}x")
    assert pasted_paths(shlex.quote(str(path))) == pasted_paths(path.as_uri()) == [path]


@pytest.mark.parametrize(
    "text",
    [
        r"C:\Users\me\my cat.png",
        r'"C:\Users\me\my cat.png"',
        r"& 'C:\Users\me\my cat.png'",
        "\u202ac:/Users/me/my cat.png",
        "file:///C:/Users/me/my%20cat.png",
        r'"C:\Users\me\my cat.png" "C:\Users\me\my cat.png"',
    ],
)
def test_a_windows_path_is_found_under_wsl(text, monkeypatch):
    monkeypatch.setattr(paths, "WINDOWS_DRIVES", Path.home())
    path = made("c/Users/me/my cat.png")
    assert pasted_paths(text) == [path]


def test_a_wsl_share_is_the_local_file():
    path = made("a.png")
    assert pasted_paths(r"\\wsl.localhost\Ubuntu" + str(path).replace("/", "\\")) == [path]


def test_the_header_of_a_file_manager_is_passed_over():
    path = made("a.png")
    assert pasted_paths(f"x-special/nautilus-clipboard\ncopy\n{path.as_uri()}\n") == [path]


def test_an_accent_matches_in_either_normal_form():
    path = made("café.png")
    assert pasted_paths(unicodedata.normalize("NFD", str(path)))[0].samefile(path)


@pytest.mark.parametrize(
    "text",
    ["{} is my cat", "Look at {}", "{}\nWhat is this?", "{} /no/such.png", "a.png", "~", "/", ""],
)
def test_prose_stays_prose(text, monkeypatch):
    monkeypatch.chdir(Path.home())
    assert pasted_paths(text.format(made("a.png"))) == []


def test_a_huge_paste_never_reaches_the_disk(monkeypatch):
    monkeypatch.setattr(paths, "is_file", lambda path: pytest.fail("looked at the disk"))
    assert pasted_paths("/a/b " * 10**6) == []


@given(st.lists(st.sampled_from([*"/\\~'\" \0%:", "file://", "C:", "x" * 300, "\udce9", "%00"])))
def test_no_text_raises(pieces):
    text = "".join(pieces)
    assert all(path.is_file() for path in pasted_paths(text))
    assert typed_path(text, Path.home()).is_absolute()


def test_a_typed_path_is_relative_to_its_base(tmp_path):
    assert typed_path(' "new folder/a.png" ', tmp_path) == tmp_path / "new folder" / "a.png"
