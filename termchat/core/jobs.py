"""The queue behind an engine: commands wait their turn, but can be stopped or retuned at once."""

import logging
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from termchat.core import protocol as p
from termchat.core.errors import StoppedError, TermchatError, UnavailableError
from termchat.core.sampling import Sampling

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    """A command that an engine has yet to finish, with the way to report on it."""

    command: p.Command
    post: p.Listener
    forget: Callable[[], object]
    cancelled: bool = False
    done: bool = False
    retuned: Sampling | None = None

    @property
    def id(self) -> int:
        return self.command.id

    @property
    def background(self) -> bool:
        return isinstance(self.command, p.Embed) and self.command.background

    def check(self) -> None:
        """Raise `StoppedError` if the job has been cancelled."""
        if self.cancelled:
            raise StoppedError

    def finish(self, event: p.Event | None = None) -> None:
        self.done = True
        self.forget()
        if event:
            self.post(event)

    def fail(self, error: Exception) -> None:
        """End with the event that suits the error, whatever it is."""
        if isinstance(error, StoppedError):
            self.finish(_cancelled_event(self.command))
            return
        if not isinstance(error, TermchatError):
            log.error("%s failed", type(self.command).__name__, exc_info=error)
            message = f"The engine failed unexpectedly ({error!r}). The log file has the details."
            error = TermchatError("engine", message)
        self.finish(p.RequestFailed(self.id, error))

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Fail this job, and no other, if the block raises."""
        try:
            yield
        except Exception as error:
            self.fail(error)


class JobQueue:
    """Holds an engine's jobs. Any thread may submit, and one thread takes."""

    def __init__(self, listener: p.Listener) -> None:
        self._listener = listener
        self._waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._open: dict[int, Job] = {}

    def submit(self, command: p.Command) -> None:
        if isinstance(command, p.Cancel | p.Retune):
            if job := self._open.get(command.id):
                if isinstance(command, p.Retune):
                    job.retuned = command.sampling
                else:
                    job.cancelled = True
            return
        job = Job(command, self._listener, lambda: self._open.pop(command.id, None))
        for other in list(self._open.values()):
            if isinstance(other.command, p.Prepare) and not job.background:
                other.cancelled = True
        self._open[command.id] = job
        self._waiting.put(job)

    @property
    def pending(self) -> bool:
        return not self._waiting.empty()

    def get(self, timeout: float | None = None) -> Job | None:
        """Return the next job, or None once closed. Raise `queue.Empty` after `timeout`."""
        return self._waiting.get(timeout=timeout)

    def close(self) -> None:
        for job in list(self._open.values()):
            job.cancelled = True
        self._waiting.put(None)


def _cancelled_event(command: p.Command) -> p.Event | None:
    match command:
        case p.Load():
            return p.ModelUnloaded(command.id)
        case p.Generate():
            return p.ReplyFinished(command.id, "cancelled")
        case p.Score():
            return p.ReplyScored(command.id, ())
        case p.Render():
            return p.PromptRendered(command.id, "")
        case p.Measure():
            return p.PromptsMeasured(command.id, ())
        case p.Embed() | p.Tokenize():  # an empty result would pass for a true one
            return p.RequestFailed(command.id, UnavailableError("engine", "The work was stopped."))
    return None
