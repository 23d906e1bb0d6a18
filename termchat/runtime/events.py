"""What the runtime tells a front. Each event carries all that there is to show of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Message, ToolCallPart
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt
from termchat.tools.tool import Tool


@dataclass(frozen=True)
class WorkProgress:
    """How far the work on documents, or on a summary, has come."""

    stage: Literal["attach", "index", "notes"]
    label: str
    """Such as `reading part 3 of 12`."""
    fraction: float
    wait: str = ""
    """Such as `about 4 min left`."""


@dataclass(frozen=True)
class ContextUsage:
    """How much of the model's context a conversation takes, and how far it has been read."""

    used: int = 0
    dropped: int = 0
    """How many of the oldest messages do not fit."""
    first_seen: int | None = None
    """The id of the oldest message that the model sees, if it does not see them all."""
    progress: p.PromptProgressed | None = None
    work: WorkProgress | None = None

    def after(self, event: p.Event, messages: Sequence[Message]) -> Self:
        """As it stands after an event of the request for `messages`."""
        if isinstance(event, p.PromptAccepted):
            dropped = event.dropped_messages
            first_seen = messages[dropped].id if 0 < dropped < len(messages) else 0
            return type(self)(event.prompt_tokens, dropped, first_seen or None)
        reading = event if isinstance(event, p.PromptProgressed) and event.fraction < 1 else None
        return replace(self, progress=reading)


@dataclass(frozen=True)
class Noticed:
    """Something the user should know, which stops nothing."""

    message: str
    severity: Literal["information", "warning"] = "information"


@dataclass(frozen=True)
class ContextChanged:
    context: ContextUsage


@dataclass(frozen=True)
class DocumentsRead:
    """What the reply that is about to be written has been given."""

    readings: Sequence[ReadingPart]


@dataclass(frozen=True)
class ReplyGrew:
    message: Message
    tokens: Sequence[p.TokenGenerated]
    """Those that have arrived since the last such event."""


@dataclass(frozen=True, eq=False)
class ApprovalWanted:
    """A call waits until the front gives `Turn.answer` this event, with an `ApprovalAnswer`."""

    call: ToolCallPart
    tool: Tool
    diff: str
    """What it would change, if it writes a file."""


@dataclass(frozen=True)
class ApprovalAnswer:
    choice: Literal["once", "always", "deny"]
    reason: str = ""
    """Of a denial, for the model."""


@dataclass(frozen=True)
class CallStarted:
    call: ToolCallPart


@dataclass(frozen=True)
class CallEnded:
    """Also for one that was denied, and so never started."""

    call: ToolCallPart
    result: Message


@dataclass(frozen=True)
class QuestionReturned:
    """A question is about to be taken back out of the conversation, so keep it somewhere."""

    question: Message


@dataclass(frozen=True)
class TurnEnded:
    reply: Message | None
    """None if the turn was withdrawn."""
    reason: FinishReason
    error: TermchatError | None
    context: ContextUsage
    probabilities: Sequence[p.TokenProbability]
    prompt: Prompt


@dataclass(frozen=True)
class ConversationChanged:
    """Messages came, went or were completed, or another writer's changes were merged in."""

    merged: bool = False


@dataclass(frozen=True)
class SaveFailed:
    """Told once, until a save has succeeded again."""

    error: TermchatError


@dataclass(frozen=True)
class ModelReady:
    info: p.ModelInfo


@dataclass(frozen=True)
class Failed:
    """An error that belongs to no turn."""

    error: TermchatError


CallEvent = ApprovalWanted | CallStarted | CallEnded
TurnEvent = (
    CallEvent | Noticed | ContextChanged | DocumentsRead | ReplyGrew | QuestionReturned | TurnEnded
)
SessionEvent = Noticed | ConversationChanged | SaveFailed
ModelEvent = Noticed | ModelReady | Failed
TurnObserver = Callable[[TurnEvent], object]
