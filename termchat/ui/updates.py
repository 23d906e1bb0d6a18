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
    Progressed,
    ReplyGrew,
    SaveFailed,
    TurnRequest,
    WorkProgress,
)
from termchat.runtime.session.comparison import ComparedReply

if TYPE_CHECKING:
    from termchat.models.progress import PullProgress
    from termchat.runtime.documents.forecast import ReadingForecast

Activity = Literal["replying", "asking", "finished", "failed"]
"""What a conversation that is not on screen is doing. `asking` is for a call's approval."""
Unsaved = Literal["conversation", "draft", "elsewhere"]


@dataclass(frozen=True)
class BranchChanged:
    messages: Sequence[Message]
    siblings: Mapping[int, tuple[int, int]]
    """Each message's place among its siblings from 1, and their number, if it has any."""
    streaming: int | None
    """The id of the reply that is being written."""
    fresh: bool = False
    """Another conversation was opened."""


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
    folder: str
    """The working folder, if any toolset is on."""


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
    indexing: WorkProgress | None
    """The work in the background on the conversation's documents."""
    costs: Mapping[str, int]
    """The tokens of the draft's attachments, by path."""
    forecasts: "Mapping[str, ReadingForecast]"
    """How its documents would be read, by id."""
    tools: ToolStatus
    elsewhere: Mapping[Path, Activity]
    """The other conversations that are at work, or have finished unseen."""


@dataclass(frozen=True)
class SettingsChanged:
    """The sampling panel is out of date."""


@dataclass(frozen=True)
class DraftChanged:
    """The draft was changed by something other than typing."""

    draft: Message


@dataclass(frozen=True)
class ModelWanted:
    """The user has to choose a model."""

    reason: str = ""
    vision: bool = False


@dataclass(frozen=True)
class EmbedderWanted:
    """A document will be searched, and there is no model to search it by meaning."""

    document: str


@dataclass(frozen=True)
class ContextOutgrown:
    """A larger context would help, and the model and the memory allow one."""

    error: TermchatError | None
    """Why `request` was refused; None where its reply ran out of room."""
    size: int
    request: TurnRequest


@dataclass(frozen=True)
class ReplyEnded:
    """A reply has ended, without the user having stopped it."""

    chat_title: str
    seconds: float
    failed: bool


@dataclass(frozen=True)
class DownloadEnded:
    reference: str
    result: str | TermchatError
    """The model's name, or why there is none."""
    embedding: bool = False


Update = (
    BranchChanged
    | ComparisonChanged
    | ContextOutgrown
    | EmbedderWanted
    | DownloadEnded
    | DraftChanged
    | Failed
    | ModelWanted
    | Noticed
    | Progressed
    | ReplyEnded
    | ReplyGrew
    | SaveFailed
    | SettingsChanged
    | Status
)
Emit = Callable[[Update], object]
