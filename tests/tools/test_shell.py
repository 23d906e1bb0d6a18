"""The built-in shell tool, in a scratch folder."""

import threading
import time

import psutil
import pytest

from termchat.tools.shell import shell_toolset
from termchat.tools.tool import StopSignal, ToolOutput


def run(folder, command, timeout_s=30, stop=None):
    return shell_toolset(folder, timeout_s).tools[0].run({"command": command}, stop or StopSignal())


def assert_ends(pid):
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(500):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(pid)
            time.sleep(0.01)


def test_a_command_runs_in_the_folder_with_no_input(tmp_path):
    assert run(tmp_path, "pwd; cat; printf 'a\\377' >&2") == ToolOutput(f"{tmp_path}\na\ufffd")


def test_a_failure_gives_the_output_and_the_status(tmp_path):
    assert run(tmp_path, "echo no; exit 3") == ToolOutput("no\n[exit status 3]", failed=True)


def test_at_the_time_limit_a_command_ends_with_its_children(tmp_path):
    pid, ending = run(tmp_path, "sleep 60 & echo $!; wait", 0.4).text.splitlines()
    assert ending == "[stopped at the time limit of 0.4 s]"
    assert_ends(int(pid))


def test_what_a_command_leaves_in_the_background_ends_with_it(tmp_path):
    assert_ends(int(run(tmp_path, "sleep 60 & echo $!").text))


def test_a_stop_ends_the_command(tmp_path):
    stop = StopSignal()
    threading.Timer(0.2, stop.stop).start()
    assert run(tmp_path, "sleep 20; touch late", stop=stop).failed
    assert not (tmp_path / "late").exists()


def test_endless_output_is_stopped(tmp_path):
    output = run(tmp_path, "yes")
    assert output.text.endswith("[stopped after printing 10 MB]")
    assert len(output.text) < 11 * 10**6
