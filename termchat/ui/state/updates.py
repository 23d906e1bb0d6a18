"""What the screen is told, beyond the runtime's own events. Each update carries what to show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.protocol import ModelInfo
from termchat.runtime.events import (
    ApprovalWanted,
    ContextUsage,
    Failed,
    Noticed,
    ReplyGrew,
    SaveFailed,
)
from termchat.runtime.recorder import TurnRequest

if TYPE_CHECKING:
    from termchat.models.progress import PullProgress
    from termchat.runtime.reading.forecast import ReadingForecast
    from termchat.store.sessions.rescue import Rescued

Activity = Literal["replying", "asking", "finished", "failed"]
"""Of a conversation that is not on screen. It is `asking` while a call waits for approval."""
Unsaved = Literal["conversation", "draft", "elsewhere"]


@dataclass(frozen=True)
class BranchChanged:
    messages: Sequence[Message]
    siblings: Mapping[int, tuple[int, int]]
    """For each message that has any, its place among them from 1, and their number."""
    streaming: int | None
    """The id of the reply that is being written."""
    fresh: bool = False
    """Another conversation was opened."""


@dataclass(frozen=True)
class ComparedReply:
    message: Message
    streaming: bool
    tokens_per_s: float


@dataclass(frozen=True)
class ComparisonChanged:
    """With no replies, there is no comparison to show."""

    question: str = ""
    replies: Sequence[ComparedReply] = ()
    chosen: int = 0


@dataclass(frozen=True)
class ToolStatus:
    sources: tuple[str, ...]
    """The toolsets that the chat has on, in whole or in part."""
    activity: str
    """Such as `running git.git_log`."""
    approval: ApprovalWanted | None


@dataclass(frozen=True)
class Status:
    """All that stands around the conversation: in the title, the status line and the draft's."""

    title: str
    persona: str
    model: str
    quantisation: str
    vision: bool
    info: ModelInfo | None
    loading: float | None
    context: ContextUsage
    busy: bool
    thinking: bool
    editing: bool
    waiting: int
    """How many messages are queued behind the reply."""
    unsaved: Unsaved | None
    downloads: "tuple[PullProgress, ...]"
    costs: Mapping[str, int]
    """The tokens of the draft's attachments, by path."""
    forecasts: "Mapping[str, ReadingForecast]"
    """How its documents would be read, by path."""
    tools: ToolStatus
    elsewhere: Mapping[Path, Activity]
    """The other conversations that are at work, or have finished unseen."""


@dataclass(frozen=True)
class SettingsChanged:
    """The sampling panel is out of date."""


@dataclass(frozen=True)
class DraftChanged:
    """By something other than typing."""

    draft: Message


@dataclass(frozen=True)
class ModelWanted:
    """The user has to choose a model."""

    reason: str = ""
    vision: bool = False


@dataclass(frozen=True)
class ContextOutgrown:
    """A larger context would help, and the model and the memory allow one."""

    error: TermchatError | None
    """Why `request` was refused; None where its reply ran out of room."""
    size: int
    request: TurnRequest


@dataclass(frozen=True)
class ReplyEnded:
    """Without the user having stopped it."""

    title: str
    """Its conversation's."""
    seconds: float
    failed: bool


@dataclass(frozen=True)
class DownloadEnded:
    reference: str
    result: str | TermchatError
    """The model's name, or why there is none."""


@dataclass(frozen=True)
class RescueFound:
    """An earlier run could not save a conversation in its own file."""

    rescued: "Rescued"


Update = (
    BranchChanged
    | ComparisonChanged
    | ContextOutgrown
    | DownloadEnded
    | DraftChanged
    | Failed
    | ModelWanted
    | Noticed
    | ReplyEnded
    | ReplyGrew
    | RescueFound
    | SaveFailed
    | SettingsChanged
    | Status
)
Emit = Callable[[Update], object]
