"""What every tool and every source of tools has in common."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from termchat.core.message import ImagePart
from termchat.core.tools import ToolSpec

Arguments = Mapping[str, Any]


class ToolError(Exception):
    """A call failed. The message goes to the model, which may then try something else."""


@dataclass(frozen=True)
class ToolOutput:
    text: str
    images: Sequence[ImagePart] = ()
    failed: bool = False


class StopSignal:
    """Lets one thread stop the work of another, at once."""

    def __init__(self) -> None:
        self.stopped = False
        self._lock = threading.Lock()
        self._action: Callable[[], object] | None = None

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            if self._action:
                self._action()

    @contextmanager
    def calling(self, action: Callable[[], object]) -> Iterator[None]:
        """Within the block, `stop` calls `action`. One that came before does so now."""
        with self._lock:
            self._action = action
            if self.stopped:
                action()
        try:
            yield
        finally:
            with self._lock:
                self._action = None


@dataclass(frozen=True)
class Tool:
    """A tool's description for the model, with the code behind it."""

    spec: ToolSpec
    run: Callable[[Arguments, StopSignal], ToolOutput]
    """Blocks until it is done. Raises `ToolError`."""
    preview: Callable[[Arguments], str] | None = None
    """For a tool that writes a file: the diff that a call would make."""
    origin: str = ""
    """Tells two servers of one name apart, so that a permission for one is none for the other."""
    trusted: bool = False
    """The calling program's own, which runs unasked."""
    on_front_thread: bool = False

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def grant(self) -> str:
        """What is stored when the user allows it for good."""
        return f"{self.name} @{self.origin}" if self.origin else self.name


class Toolset:
    """A named source of tools. A built-in one, like this, is ready from the start."""

    def __init__(self, name: str, about: str, tools: Sequence[Tool] = ()) -> None:
        self.name, self.about, self.tools = name, about, tools
        self.problem = ""
        """Why it has no tools to offer, as a sentence that names it."""

    @property
    def starting(self) -> bool:
        return False

    @property
    def listed(self) -> bool:
        """Whether its tools, or its problem, are known."""
        return True

    def start(self, done: Callable[[], object]) -> None:
        """Get it `listed` in the background. `done` is called then, on any thread."""
        done()

    def forget_problem(self) -> None:
        """Let the next `start` try again."""

    def stop(self) -> None:
        """Begin to end whatever it has started."""

    def join(self) -> None:
        """Wait until that has ended."""
