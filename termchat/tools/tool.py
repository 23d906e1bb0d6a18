"""Defines tools and toolsets, and how a chat's list of names selects among them."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from termchat.core.message import DocumentPart, ImagePart
from termchat.core.passages import Passage
from termchat.core.tools import ToolSettings, ToolSpec

if TYPE_CHECKING:
    from termchat.media.file_texts import TextCache

Arguments = Mapping[str, Any]


class ToolError(Exception):
    """A call failed. The message goes to the model, which may then try something else."""


@dataclass(frozen=True)
class ToolOutput:
    text: str
    images: Sequence[ImagePart] = ()
    failed: bool = False
    blocked: bool = False
    """Whether it seems to have failed because of the sandbox."""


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


class Seen(NamedTuple):
    """How much of one version of a file the model knows, by reading or by writing it."""

    digest: bytes
    lines: int
    """How many lines from the start."""
    whole: bool
    created: bool = False
    """Whether the model made the file, and all that is in it."""


@dataclass
class CallContext(StopSignal):
    """What a running call can know of its turn, and tell it."""

    room: int = ToolSettings.max_result_bytes
    """How many bytes of its result will reach the model."""
    seen: dict[Path, Seen] = field(default_factory=dict)
    known: Mapping[Path, Seen] = field(default_factory=dict)
    """What `seen` was when the model wrote the call."""
    show: Callable[[str], object] = lambda _: None
    """Passes output on to the user as it comes."""
    unconfined: bool = False
    texts: "TextCache | None" = None
    find_passages: Callable[[DocumentPart, str], Sequence[Passage]] = lambda _document, _text: ()
    """Searches a document as a question would. It blocks."""
    may_read: bool = False
    """Whether the model may read unasked, and so may be told what is there after a miss."""
    shown: Collection[str] = ()
    """The texts of the files that it was shown whole, without asking for them."""
    doubted: set[str] = field(default_factory=set)
    """The texts that were not appended at the first try. A second is taken at its word."""

    def __post_init__(self) -> None:
        super().__init__()


@dataclass(frozen=True)
class Review:
    """What a call would do, worked out without doing it."""

    diff: str = ""
    changes: Path | None = None
    """The file that it writes, or the folder in which it may write any."""
    caution: str = ""
    """Why no standing permission covers it, so that the user has to approve this very call."""
    way_out: str = ""
    """What a script's user can do about the `caution`."""
    waived: bool = False
    """Whether the config lets a script ignore the `caution`."""
    confined: bool = False


@dataclass(frozen=True)
class Tool:
    """A tool's description for the model, with the code behind it."""

    spec: ToolSpec
    run: Callable[[Arguments, CallContext], ToolOutput]
    """Runs a call, blocking until it is done. It may raise `ToolError`."""
    review: Callable[[Arguments, CallContext], Review] = lambda *_: Review()
    """Raises `ToolError` for a call that must fail, so that nobody is asked about it."""
    only_reads: bool = False
    """Whether it is a built-in tool that only looks in the working folder."""
    origin: str = ""
    """Tells two servers of one name apart, so that a permission for one is none for the other."""
    trusted: bool = False
    """Whether it is the calling program's own tool, which runs unasked."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def grant(self) -> str:
        """The key that is kept when the user allows the tool for a chat or a folder."""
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
