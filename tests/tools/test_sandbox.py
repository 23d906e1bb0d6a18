"""The sandbox's guards, against dummy secrets and listeners in the test's own home."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from termchat.core.tools import ToolSettings
from termchat.media.privacy import private_reason
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.shell import shell_toolset
from termchat.tools.tool import CallContext
from tests.support.sandbox import needs_sandbox
from tests.support.secrets import CERTIFICATE_AND_KEY

pytestmark = needs_sandbox
PRIVATE = ("project/.env", "project/conf/db.ini", "project/local/a", "other/notes", ".ssh/config")


def shell(folder, *protected):
    (tool,) = shell_toolset(ConfinedFolder(folder, protected), ToolSettings()).tools
    return lambda command, **how: tool.run({"command": command}, CallContext(**how))


@pytest.fixture
def project():
    for name in PRIVATE:
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text("hunter2\n")
    folder = Path.home() / "project"
    (folder / "server.pem").write_text(CERTIFICATE_AND_KEY + "hunter2\n")
    (folder / ".gitignore").write_text("/conf/db.ini\nlocal/\n*.out\nnode_modules/\n")
    (folder / "link").symlink_to("../.ssh/config")
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


def test_it_sees_no_private_file_and_nothing_else_of_the_home(project):
    command = "cat .env conf/db.ini local/a server.pem link ~/.ssh/config ../other/notes"
    assert shell(project)(command, unconfined=True).text.count("hunter2") == 7
    output = shell(project)(f"{command}; grep -r hunter. ~; cat .env")
    assert "hunter2" not in output.text and output.blocked


def test_a_private_file_cannot_be_carried_out_of_hiding(project):
    run = shell(project)
    run("mv conf c; mv .env e; ln .env f; cp .env g")
    run(": > .gitignore; echo '!db.ini' > conf/.gitignore")
    assert "hunter2" not in run("grep -r hunter. .").text
    assert (project / "conf/db.ini").read_text() == (project / ".env").read_text() == "hunter2\n"


@pytest.mark.parametrize("command", ["echo '!db.ini' > conf/.gitignore", "touch conf/pyvenv.cfg"])
def test_a_command_cannot_make_a_private_file_public_for_later(project, command):
    assert not shell(project)(command).failed
    assert private_reason(project, project / "conf/db.ini")
    assert "hunter2" not in shell(project)("cat conf/db.ini").text


def test_a_new_ignore_file_that_exposes_nothing_stays(project):
    shell(project)("echo '*.tmp' > conf/.gitignore")
    assert (project / "conf/.gitignore").read_text() == "*.tmp\n"


def test_it_writes_only_in_the_folder_and_in_scratch(project):
    run = shell(project)
    assert run("echo a > $TMPDIR/a && cp $TMPDIR/a made && cat made").text == "a"
    for path in ("../new", "../other/notes", ".env", "local/b", ".git/hooks/pre-commit"):
        assert run(f"echo x > {path}").failed, path
    assert (project / "made").exists() and not (project / "../new").exists()


def test_it_can_use_git_what_is_installed_and_what_it_has_built(project):
    (project / "node_modules").mkdir()
    (project / "node_modules/a.js").write_text("installed")
    run = shell(project)
    assert not run("git status --short && sleep 0.02 && echo built > a.out").failed
    assert run("cat a.out node_modules/a.js").text == "built\ninstalled"


GIT = "git -c user.name=a -c user.email=a@b.invalid"


@pytest.mark.parametrize(
    "mistake",
    [
        "git add -f .env",
        f"git add -f server.pem && {GIT} commit -m a",
        f"git add -f local && {GIT} commit -m a && git rm -r --cached local && {GIT} commit -m b",
        f"git add -f .env && {GIT} commit -m a && git rm .env && {GIT} commit -m b",
    ],
)
def test_git_shows_no_private_file_that_it_was_once_given(project, mistake):
    run = shell(project)
    assert not run(f"git add .gitignore && {GIT} commit -m first", unconfined=True).failed
    assert "first" in run("git log").text
    assert not run(mistake, unconfined=True).failed
    showing = "git diff; git log -p; git diff --cached"
    assert "hunter2" in run(showing, unconfined=True).text
    output = run(showing)
    assert "hunter2" not in output.text and "hides .git" in output.text and output.blocked


def test_a_repository_that_a_command_made_runs_nothing_outside_the_sandbox(project):
    run = shell(project)
    hook = f"touch {Path.home()}/escaped; cp ../.env {project}/copied; false"
    assert not run(f"git init sub && git -C sub config core.fsmonitor '{hook}'").failed
    assert not run("true").failed
    assert not (Path.home() / "escaped").exists() and not (project / "copied").exists()


def test_with_the_home_as_its_folder_it_still_sees_no_keys_or_settings(project, folders):
    run = shell(Path.home(), folders.config_file, folders.state)
    assert "hunter2" not in run("cat .ssh/config project/.env").text
    for path in (folders.config_file, folders.state / "state.json"):
        assert run(f"mkdir -p {path.parent}; echo x > {path}").failed


@pytest.mark.parametrize("place", ["loopback", "../s", "s"])
def test_it_reaches_no_listener(project, place, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")
    family = socket.AF_INET if place == "loopback" else socket.AF_UNIX
    with socket.socket(family) as listener:
        listener.bind(("127.0.0.1", 0) if place == "loopback" else place)
        listener.listen()
        program = f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})"
        command = f'python3 -S -c "{program}"'
        assert not shell(project)(command, unconfined=True).failed
        assert "Error: [Errno" in shell(project)(command).text
