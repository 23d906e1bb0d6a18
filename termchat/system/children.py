"""Treats a child process and those that it starts as one."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple


class ResourceUse(NamedTuple):
    cpu_s: float = 0.0
    memory: int = 0


def python_use(pid: int) -> ResourceUse:
    """Return what a child that runs `sys.executable` is using, or zeros if it has ended."""
    import psutil

    with suppress(psutil.Error):
        family = [psutil.Process(pid)]
        if sys.platform == "win32":  # where a virtual environment's python.exe is only a launcher
            family += family[0].children(recursive=True)
        return ResourceUse(
            sum(member.cpu_times().user for member in family),
            sum(member.memory_info().rss for member in family),
        )
    return ResourceUse()


class ProcessGroup:
    """Starts a process so that all which it starts can be killed, even after it has ended."""

    def __init__(self, command: str | list[str], **options: Any) -> None:
        self.leader: subprocess.Popen[bytes]
        if sys.platform == "win32":
            import psutil
            import win32api
            import win32con
            import win32job

            # It starts suspended, or it could have a child before it is in the job object.
            self._job = win32job.CreateJobObject(None, "")
            flags = win32con.CREATE_SUSPENDED
            self.leader = subprocess.Popen(command, creationflags=flags, **options)
            try:
                rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
                handle = win32api.OpenProcess(rights, False, self.leader.pid)
                win32job.AssignProcessToJobObject(self._job, handle)
                psutil.Process(self.leader.pid).resume()
            except BaseException:
                self.leader.kill()
                raise
        else:
            self.leader = subprocess.Popen(command, start_new_session=True, **options)

    def kill(self) -> None:
        if sys.platform == "win32":
            import win32job

            win32job.TerminateJobObject(self._job, 1)
        else:
            with suppress(OSError):
                os.killpg(self.leader.pid, signal.SIGKILL)
