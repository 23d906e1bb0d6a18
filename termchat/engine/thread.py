"""Runs the one long-lived inference thread."""

import queue
import threading
import time

from termchat.core.errors import TermchatError
from termchat.core.jobs import JobQueue
from termchat.core.protocol import Command, Listener
from termchat.system.cache import Cache

THREAD_NAME = "inference"
_CLOSE_WITHIN_S = 1.9


class EngineThread:
    """An `Engine` on llama.cpp. It is cheap to create, as its own thread imports the library."""

    def __init__(self, listener: Listener, cache: Cache) -> None:
        self._jobs = JobQueue(listener)
        self._cache = cache
        self._deadline = 0.0
        self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def submit(self, command: Command) -> None:
        self._jobs.submit(command)

    def close(self) -> None:
        self._deadline = time.monotonic() + _CLOSE_WITHIN_S - 0.1
        self._jobs.close()
        self._thread.join(_CLOSE_WITHIN_S)

    def _run(self) -> None:
        try:
            from termchat.engine.worker import Worker
        except Exception as error:  # a missing or foreign build of the native library
            while job := self._jobs.get():
                job.fail(TermchatError("engine", explain_import_error(error)))
            return
        worker = Worker(self._cache)
        while True:
            if worker.busy and not self._jobs.pending:
                worker.step()
                continue
            try:
                job = self._jobs.get(worker.idle_delay())
            except queue.Empty:
                worker.idle()
                continue
            if job is None:
                break
            worker.accept(job)
        worker.close(self._deadline)


def explain_import_error(error: Exception) -> str:
    return (
        f"llama-cpp-python does not load ({error}). Build it again for this machine with "
        "pip install --force-reinstall --no-deps --no-cache-dir llama-cpp-python==0.3.36."
    )
