"""Defines tools and toolsets, and how a chat's list of names selects among them."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
        """Have `stop` call `action` within the block. If it is already stopped, call it now."""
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
    """Runs a call, blocking until it is done. It may raise `ToolError`."""
    preview: Callable[[Arguments], str] | None = None
    """For a tool that writes a file: the diff that a call would make."""
    origin: str = ""
    """Tells two servers of one name apart, so that a permission for one is none for the other."""
    trusted: bool = False
    """Whether it is the calling program's own tool, which runs unasked."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def grant(self) -> str:
        """The key that is stored when the user allows the tool for good."""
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
        """List the tools in the background, and then call `done`, on any thread."""
        done()

    def forget_problem(self) -> None:
        """Let the next `start` try again."""

    def stop(self) -> None:
        """Begin to end whatever it has started."""

    def join(self) -> None:
        """Wait until all that `stop` began to end has ended."""


def belongs(name: str, toolset: str) -> bool:
    """Whether `name` is that of the toolset, or of one of its tools."""
    return name == toolset or name.startswith(f"{toolset}.")


def chosen(names: Sequence[str], toolset: Toolset) -> list[Tool]:
    return [tool for tool in toolset.tools if toolset.name in names or tool.name in names]


def with_only(names: Sequence[str], toolset: Toolset, tools: Iterable[Tool]) -> tuple[str, ...]:
    """Return `names` with exactly these tools of one toolset. If all, they go by its name."""
    others = tuple(name for name in names if not belongs(name, toolset.name))
    wanted = [tool.name for tool in tools]
    return (*others, toolset.name) if 0 < len(wanted) == len(toolset.tools) else (*others, *wanted)
