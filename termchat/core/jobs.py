"""The queue behind an engine: commands wait their turn, but can be stopped or retuned at once."""

import logging
import queue
from collections.abc import Callable
from dataclasses import dataclass

from termchat.core.errors import StoppedError, TermchatError
from termchat.core.protocol import (
    Cancel,
    Command,
    Generate,
    Listener,
    Load,
    ModelUnloaded,
    Prepare,
    PromptRendered,
    Render,
    ReplyFinished,
    ReplyScored,
    RequestFailed,
    Retune,
    Score,
)
from termchat.core.sampling import Sampling

log = logging.getLogger(__name__)


@dataclass
class Job:
    """A command that an engine has yet to finish, with the way to report on it."""

    command: Command
    post: Listener
    cancelled: bool = False
    retuned: Sampling | None = None

    @property
    def id(self) -> int:
        return self.command.id

    def check(self) -> None:
        if self.cancelled:
            raise StoppedError


class JobQueue:
    """Any thread may submit; one thread takes."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._open: dict[int, Job] = {}

    def submit(self, command: Command) -> None:
        if isinstance(command, Cancel | Retune):
            if job := self._open.get(command.id):
                if isinstance(command, Retune):
                    job.retuned = command.sampling
                else:
                    job.cancelled = True
            return
        for job in list(self._open.values()):
            if isinstance(job.command, Prepare):
                job.cancelled = True
        self._open[command.id] = job = Job(command, self._listener)
        self._waiting.put(job)

    def run_next(self, perform: Callable[[Job], None], timeout: float | None = None) -> bool:
        """Perform the next job, and see that it ends in an event whatever happens.

        Returns False once the queue is closed. Raises `queue.Empty` after `timeout` seconds.
        """
        job = self._waiting.get(timeout=timeout)
        if job is None:
            return False
        try:
            perform(job)
        except StoppedError:
            _report_stopped(job)
        except TermchatError as error:
            job.post(RequestFailed(job.id, error))
        except Exception as error:
            log.exception("%s failed", type(job.command).__name__)
            message = f"The engine failed unexpectedly ({error!r}). The log file has the details."
            job.post(RequestFailed(job.id, TermchatError("engine", message)))
        finally:
            self._open.pop(job.id, None)
        return True

    def refuse_all(self, message: str) -> None:
        """Fail every job from now on, for an engine that cannot start."""

        def refuse(_: Job) -> None:
            raise TermchatError("engine", message)

        while self.run_next(refuse):
            pass

    def close(self) -> None:
        for job in list(self._open.values()):
            job.cancelled = True
        self._waiting.put(None)


def _report_stopped(job: Job) -> None:
    match job.command:
        case Load():
            job.post(ModelUnloaded(job.id))
        case Generate():
            job.post(ReplyFinished(job.id, "cancelled"))
        case Score():
            job.post(ReplyScored(job.id, ()))
        case Render():
            job.post(PromptRendered(job.id, ""))
