"""The record of what tools change, and taking it back."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.runtime.workspace import Flags, Workspace
from termchat.store.changes import versions
from termchat.store.changes.history import ChangeHistory
from termchat.system.folders import Folders


class Project:
    def __init__(self, root):
        self.root, self.history = root, ChangeHistory(Folders.locate(), root, [])
        (root / "docs").mkdir(parents=True)
        (root / "docs/a.txt").write_text("one\n")
        (root / "b.txt").write_text("two\n")
        (root / "link").symlink_to("b.txt")

    def turn(self, *commands):
        """Run commands as a turn's calls. One that starts with `user:` is run between them."""
        record = self.history.begin("chat", "reply")
        for command in commands:
            if command.startswith("user:"):
                self.run(command.removeprefix("user:"))
                continue
            with record.watching(self.root):
                self.run(command)

    def run(self, command):
        subprocess.run(command, shell=True, cwd=self.root, check=False, capture_output=True)

    @property
    def latest(self):
        return next(self.history.records(), None)

    @property
    def state(self):
        return {
            path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in self.root.rglob("*")
        }


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


COMMANDS = [
    *("echo more >> b.txt", "rm -r docs", "mv docs papers", "mv b.txt docs", "chmod 755 b.txt"),
    *("mkdir -p x/y; echo new > x/y/z", "rm -r b.txt; mkdir b.txt; echo in > b.txt/c", ": > empty"),
    *(
        "rm link; echo real > link",
        "rm -r docs; ln -s x docs",
        "echo odd > \"$(printf 'caf\\351')\"",
    ),
]


@settings(max_examples=20)
@given(st.lists(st.lists(st.sampled_from(COMMANDS), min_size=1, max_size=3), max_size=2))
def test_reverting_every_turn_gives_back_the_folder_as_it_was(turns):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve())
        before = project.state
        for commands in turns:
            project.turn(*commands)
        for record in project.history.records():
            assert record.diff() and not record.revert().left
        assert project.state == before and not project.latest


def test_the_diff_names_each_file_and_what_became_of_it(project):
    project.turn("echo 2 > b.txt; rm docs/a.txt; printf 'a\\0' > c.bin")
    assert project.latest.diff().split("\n\n") == [
        "b.txt\n@ line 1\n-two\n+2",
        "c.bin (new file)\n(not text)",
        "docs/a.txt (deleted)\n@ line 1\n-one",
    ]


def test_what_the_user_has_edited_since_or_in_between_is_never_overwritten(project):
    project.turn(
        "echo 1 >> docs/a.txt; echo 2 > b.txt; echo new > c.txt",
        "user:echo mine >> docs/a.txt; echo mine > d.txt",
        "echo again >> docs/a.txt",
        "user:echo mine | tee b.txt c.txt",
    )
    outcome = project.latest.revert()
    assert outcome.restored == {"docs/a.txt"} and outcome.left.keys() == {"b.txt", "c.txt"}
    assert (project.root / "docs/a.txt").read_text() == "one\n1\nmine\n"
    assert {(project.root / f"{name}.txt").read_text() for name in "bcd"} == {"mine\n"}


def test_an_edit_made_while_a_command_runs_outlives_a_revert(project):
    record = project.history.begin("chat", "reply")
    with record.watching(project.root):
        project.run("echo mine | tee docs/a.txt new.txt")
    with record.watching(project.root / "new.txt"):
        project.run("echo more >> new.txt")
    outcome = project.latest.revert()
    [kept] = outcome.kept
    assert str(kept) in str(outcome) and not project.latest
    assert (kept / "docs/a.txt").read_text() == "mine\n"
    assert (kept / "new.txt").read_text() == "mine\nmore\n"
    project.history.forget()
    assert not kept.exists()


@pytest.mark.parametrize("command", ["mv large moved", "mv .env moved", "cp large moved; rm large"])
def test_the_only_copy_of_a_file_is_never_removed(project, command, monkeypatch):
    monkeypatch.setattr(versions, "MAX_COPY_BYTES", 10)
    for name in ("large", ".env"):
        (project.root / name).write_text("more than ten bytes")
        os.utime(project.root / name, (0, 0))
    project.turn(command)
    assert "moved" in project.latest.revert().left and (project.root / "moved").exists()


def test_the_record_holds_only_the_old_content_of_what_changed_and_nothing_private(
    project, folders
):
    project.run("echo hunter2 | tee .env ignored; echo ignored > .gitignore; git init")

    def stored():
        return b"".join(path.read_bytes() for path in folders.changes.rglob("*") if path.is_file())

    with project.history.begin("chat", "reply").watching(project.root):
        assert b"one\n" in stored() and b"hunter2" not in stored()
        project.run("echo written | tee .env ignored b.txt")
    assert b"two\n" in stored() and project.latest.files == ["b.txt"]
    assert not any(text in stored() for text in (b"one\n", b"hunter2", b"written"))


KILLED = """
import os, sys
from pathlib import Path
from termchat.store.changes.history import ChangeHistory
from termchat.system.folders import Folders

with ChangeHistory(Folders.locate(), Path.cwd(), []).begin("", "").watching(Path.cwd()):
    Path("b.txt").write_text("half")
    os._exit(9)
"""


def test_after_a_kill_the_calls_changes_are_told_from_the_users_later_ones(project):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", KILLED], cwd=project.root, env=env, check=False)
    time.sleep(0.6)
    project.run("echo mine | tee docs/a.txt new.txt")
    assert project.latest.revert().restored == {"b.txt"}
    assert (project.root / "b.txt").read_text() == "two\n"
    assert (project.root / "docs/a.txt").read_text() == (project.root / "new.txt").read_text()


def test_nothing_is_restored_through_a_link_that_has_taken_a_folders_place(
    project, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    project.turn("rm docs/a.txt")
    shutil.rmtree(project.root / "docs")
    (project.root / "docs").symlink_to(elsewhere)
    assert project.latest.revert().left and not list(elsewhere.iterdir())


def test_only_the_records_of_unsaved_conversations_expire_after_a_day(project):
    for owner, hours in (("chat", 25), ("", 25), ("", 23)):
        record = project.history.begin(owner, f"{owner}{hours}")
        with record.watching(project.root):
            project.run("echo more >> b.txt")
        os.utime(record.path, (time.time() - hours * 3600,) * 2)
    Workspace(Flags())
    assert [record.reply for record in project.history.records()] == ["23", "chat25"]
