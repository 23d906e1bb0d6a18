"""The ways of Windows, with stand-ins for its launcher and its job objects."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from termchat.engine.grammars import trial
from termchat.system import children
from tests.support.serving import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins need Linux")
# As python.exe in a virtual environment does, it runs the interpreter as a child that dies with it.
LAUNCHER = f"""#!{sys.executable}
import ctypes, subprocess, sys
dying = lambda: ctypes.CDLL(None).prctl(1, {signal.SIGKILL:d})
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]], preexec_fn=dying))
"""
SUSPENDED = 4


@pytest.fixture(autouse=True)
def _windows(monkeypatch):
    monkeypatch.setattr(children, "sys", SimpleNamespace(platform="win32"))


@pytest.fixture
def jobs(monkeypatch):
    """A job is a list of process groups, and takes only a process that has not yet run."""
    popen = subprocess.Popen

    def start(command, creationflags, **options):
        assert creationflags == SUSPENDED
        process = popen(f"kill -STOP $$; {command}", start_new_session=True, **options)
        wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        win32job.started.append(process)
        return process

    def assign(job, pid):
        assert psutil.Process(pid).status() == psutil.STATUS_STOPPED
        job.append(pid)

    win32job = SimpleNamespace(
        started=[],
        CreateJobObject=lambda *_: [],
        AssignProcessToJobObject=assign,
        TerminateJobObject=lambda job, _: os.killpg(*job, signal.SIGKILL),
    )
    constants = {"CREATE_SUSPENDED": SUSPENDED, "PROCESS_SET_QUOTA": 256, "PROCESS_TERMINATE": 1}
    monkeypatch.setitem(sys.modules, "win32job", win32job)
    monkeypatch.setitem(sys.modules, "win32con", SimpleNamespace(**constants))
    monkeypatch.setitem(sys.modules, "win32api", SimpleNamespace(OpenProcess=lambda *a: a[-1]))
    monkeypatch.setattr(children, "subprocess", SimpleNamespace(Popen=start))
    return win32job


@pytest.mark.parametrize(
    ("limit", "value", "work"),
    [
        ("MAX_SECONDS", 0.3, "while time.process_time() < 5: sum(range(10**5))"),
        ("MAX_BYTES", 10**8, "held = b'x' * 10**8; time.sleep(5)"),
    ],
)
def test_a_grammar_is_stopped_behind_the_launcher(tmp_path, monkeypatch, limit, value, work):
    (launcher := tmp_path / "python").write_text(LAUNCHER)
    launcher.chmod(0o755)
    monkeypatch.setattr(trial, "sys", SimpleNamespace(executable=launcher))
    monkeypatch.setattr(trial, "_CHILD", f"import time\n{work}\nprint(end='.')")
    monkeypatch.setattr(trial, limit, value)
    assert trial.compile_error.__wrapped__("") == trial.TOO_COMPLEX


def test_a_job_kills_what_a_command_left_running(jobs):
    group = children.ProcessGroup("sleep 60 & echo $!", shell=True, stdout=subprocess.PIPE)
    with group.leader as shell:
        orphan = int(shell.stdout.readline())
        assert shell.wait() == 0 and psutil.pid_exists(orphan)
        group.kill()
        assert shell.communicate(timeout=10)[0] == b""  # the orphan held the pipe


def test_a_command_that_no_job_takes_never_runs(jobs, tmp_path):
    def refuse(*_):
        raise PermissionError

    jobs.AssignProcessToJobObject = refuse
    with pytest.raises(PermissionError):
        children.ProcessGroup("touch ran", shell=True, cwd=tmp_path)
    assert jobs.started[0].wait(10) == -signal.SIGKILL and not (tmp_path / "ran").exists()
