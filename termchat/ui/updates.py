"""What the screen is told, beyond the runtime's own events. Each update carries what to show."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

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


class BranchChanged(Struct, frozen=True):
    messages: Sequence[Message]
    siblings: Mapping[int, tuple[int, int]]
    """Each message's place among its siblings from 1, and their number, if it has any."""
    streaming: int | None
    """The id of the reply that is being written."""
    fresh: bool = False
    """Another conversation was opened."""


class ComparisonChanged(Struct, frozen=True):
    """With no replies, there is no comparison to show."""

    question: str = ""
    replies: Sequence[ComparedReply] = ()
    chosen: int = 0


class ToolStatus(Struct, frozen=True):
    sources: tuple[str, ...]
    """The toolsets that the chat has on, in whole or in part."""
    activity: str
    """Such as `running git.git_log`."""
    approval: ApprovalWanted | None
    folder: str
    """The working folder, if any toolset is on."""


class Status(Struct, frozen=True):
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


class SettingsChanged(Struct, frozen=True):
    """The sampling panel is out of date."""


class DraftChanged(Struct, frozen=True):
    """The draft was changed by something other than typing."""

    draft: Message


class ModelWanted(Struct, frozen=True):
    """The user has to choose a model."""

    reason: str = ""
    vision: bool = False


class EmbedderWanted(Struct, frozen=True):
    """A document will be searched, and there is no model to search it by meaning."""

    document: str


class ContextOutgrown(Struct, frozen=True):
    """A larger context would help, and the model and the memory allow one."""

    error: TermchatError | None
    """Why `request` was refused; None where its reply ran out of room."""
    size: int
    request: TurnRequest


class ReplyEnded(Struct, frozen=True):
    """A reply has ended, without the user having stopped it."""

    chat_title: str
    seconds: float
    failed: bool


class DownloadEnded(Struct, frozen=True):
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
