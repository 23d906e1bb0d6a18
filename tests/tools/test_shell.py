"""The built-in shell tool, in a scratch folder."""

import psutil
import pytest

from termchat.core.tools import ToolSettings
from termchat.tools.confinement import ConfinedFolder
from termchat.tools.shell import shell_toolset
from termchat.tools.tool import CallContext, ToolOutput
from tests.support.sandbox import needs_sandbox, processes_with


@pytest.fixture(params=["unconfined", pytest.param("confined", marks=needs_sandbox)])
def run(request, tmp_path):
    def run(command, context=None, **settings):
        context = context or CallContext()
        context.unconfined = request.param == "unconfined"
        (tool,) = shell_toolset(ConfinedFolder(tmp_path), ToolSettings(**settings)).tools
        return tool.run({"command": command}, context)

    return run


def assert_ends(argument):
    assert not psutil.wait_procs(processes_with(argument), 5)[1]


def test_a_command_runs_in_the_folder_with_no_input(run, tmp_path):
    assert run("pwd; cat; printf 'a\\377' >&2") == ToolOutput(f"{tmp_path}\na\ufffd")


def test_a_failure_gives_the_output_and_the_status(run):
    assert run("echo no; exit 3") == ToolOutput("no\n[exit status 3]", failed=True)


def test_at_the_time_limit_a_command_ends_with_its_children(run):
    output = run("sleep 60.01 & echo begun; wait", timeout_s=0.6)
    assert output.text == "begun\n[stopped at the time limit of 0.6 s]"
    assert_ends("60.01")


def test_what_a_command_leaves_in_the_background_ends_with_it(run):
    assert not run("sleep 60.02 & sleep 0.05").failed
    assert_ends("60.02")


def test_output_shows_as_it_comes_and_a_stop_ends_the_command(run, tmp_path):
    shown = []
    context = CallContext(show=lambda text: (shown.append(text), context.stop()))
    assert run("echo early; sleep 20; touch late", context).failed
    assert shown == ["early\n"] and not (tmp_path / "late").exists()


def test_endless_output_is_stopped(run):
    output = run("yes")
    assert output.text.endswith("[stopped after printing 10 MB]")
    assert len(output.text) < 11 * 10**6


def test_a_command_gets_no_variable_that_could_be_a_secret(run, monkeypatch):
    for name in ("TERMCHAT_REMOTE_KEY", "DATABASE_URL", "ODD_NAME", "TOKEN_HOME"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("https_proxy", "http://me:hunter2@127.0.0.1:9")
    monkeypatch.setenv("WANTED", "yes")
    printed = run("env", shell_env=("WANTED",)).text
    assert "hunter2" not in printed and "WANTED=yes" in printed and "PATH=" in printed
