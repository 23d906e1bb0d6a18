"""The rule for private files, as attachments, tools and the sandbox each ask it."""

import json
import subprocess
from pathlib import Path

import pytest

from termchat.media.attachments import load_path
from termchat.media.privacy import PRIVATE, private_reason, survey
from termchat.media.sections import document_text
from tests.support.secrets import CERTIFICATE_AND_KEY, pem

SECRET = {
    ".env": b"",
    "deploy/Prod.ENV": b"",
    "secrets.yaml": b"",
    ".ssh/config": b"",
    "server.pem": CERTIFICATE_AND_KEY.encode(),
    "long.pem": (pem("CERTIFICATE") * 5000 + pem("EC PRIVATE KEY")).encode(),
    "notepad.txt": CERTIFICATE_AND_KEY.replace("\n", "\r\n").encode("utf-16"),
    "account.json": json.dumps({"private_key": pem("PRIVATE KEY")}).encode(),
    "local/notes.txt": b"",
    "diary.mine": b"",
    "dist/.env": b"",
}
OPEN = {
    "main.py": b"HEADER = '-----BEGIN PRIVATE KEY-----'",
    "chain.pem": pem("CERTIFICATE").encode(),
    ".env.example": b"",
    "dist/app.js": b"",
    "node_modules/a/index.js": b"",
}


@pytest.fixture(params=["usual", "configured"])
def project(request, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    ignore = Path.home() / (".config/git/ignore" if request.param == "usual" else "mine")
    ignore.parent.mkdir(parents=True, exist_ok=True)
    ignore.write_text("*.mine\n")
    if request.param == "configured":
        subprocess.run(["git", "config", "--global", "core.excludesFile", "~/mine"], check=True)
    (tmp_path / ".gitignore").write_text("local/\ndist/\nnode_modules/\n")
    for name, data in (SECRET | OPEN).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data + b"hunter2\n\n" * (name in SECRET and not data))
    return tmp_path


def test_one_path_and_a_whole_survey_are_judged_alike(project):
    hidden = [path for path, reason in survey(project) if reason in PRIVATE]
    for name in SECRET | OPEN:
        assert bool(private_reason(project, project / name)) == (name in SECRET), name
        assert any(map((project / name).is_relative_to, hidden)) == (name in SECRET), name


@pytest.mark.parametrize("glob", ["", "**/*", "{.*,*}"])
def test_an_attached_folder_holds_no_private_file(project, glob):
    text = document_text(load_path(project / glob)[0])
    assert "HEADER" in text and "hunter2" not in text
    assert not any(name in text for name in SECRET if SECRET[name])


def test_a_private_file_is_attached_if_it_is_named(project):
    for named in (".env", "**/.env"):
        assert "hunter2" in document_text(load_path(project / named)[0])


def test_all_that_is_hidden_in_the_home_is_private():
    (path := Path.home() / ".config/gh/hosts.yml").parent.mkdir(parents=True)
    path.write_text("token: dummy")
    assert private_reason(Path.home(), path)
