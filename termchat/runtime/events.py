"""What the runtime tells a front. Each event carries all that there is to show of it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from msgspec import Struct

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, FinishReason, Message, ToolCallPart
from termchat.core.passages import ReadingPart
from termchat.core.prompt import Prompt


@dataclass(frozen=True)
class TurnRequest:
    """Where in a conversation a reply is wanted."""

    parent: int
    question: Message | None = None
    """A new message to put under `parent`. Without one, the reply itself goes there."""
    reply: Message = field(default_factory=lambda: Message("assistant"))
    """What the reply starts from. One that has an id is continued in its place."""
    probabilities: Sequence[p.TokenProbability] = ()
    """Those of the tokens that `reply` starts with, if they are known."""
    edited: int | None = None
    """The id of the message that `question` is a new version of."""
    variant: int | None = None
    """Its number among replies that are written together. Those are offered no tools."""


@dataclass(frozen=True)
class WorkProgress:
    """How far the work on documents, or on a summary, has come."""

    stage: Literal["attach", "index", "embed", "tables", "notes"]
    label: str
    """Such as `reading part 3 of 12`."""
    fraction: float
    wait: str = ""
    """Such as `about 4 min left`."""


OnProgress = Callable[[WorkProgress], object]


@dataclass(frozen=True)
class ContextUsage:
    """How much of the model's context a conversation takes, and how far its prefill has come."""

    used: int = 0
    dropped: int = 0
    """How many of the oldest messages do not fit."""
    first_seen: int | None = None
    """The id of the oldest message that the model sees, if it does not see them all."""
    progress: p.PromptProgressed | None = None
    work: WorkProgress | None = None

    def after(self, event: object, messages: Sequence[Message]) -> Self:
        """Return the usage after an event of the request for `messages`."""
        if isinstance(event, p.PromptAccepted):
            dropped = event.dropped_messages
            first_seen = messages[dropped].id if 0 < dropped < len(messages) else 0
            return type(self)(event.prompt_tokens, dropped, first_seen or None)
        prefill = event if isinstance(event, p.PromptProgressed) and event.fraction < 1 else None
        return replace(self, progress=prefill)


@dataclass(frozen=True)
class Noticed:
    """Something the user should know, which stops nothing."""

    message: str
    severity: Literal["information", "warning"] = "information"


class Failed(Struct, frozen=True):
    """An error that belongs to no turn."""

    error: TermchatError


class Progressed(Struct, frozen=True):
    """Some work has come further or has ended, so a status line may be out of date."""


class ModelReady(Struct, frozen=True):
    info: p.ModelInfo


class TurnStarted(Struct, frozen=True):
    """A reply is about to be asked for, so any lesser work for the engine should end."""


class ContextChanged(Struct, frozen=True):
    context: ContextUsage


class DocumentsRefreshed(Struct, frozen=True):
    """Attached files have changed, and the coming reply gets them as they are now."""

    documents: Sequence[DocumentPart]


class DocumentsRead(Struct, frozen=True):
    """What the reply that is about to be written has been given."""

    readings: Sequence[ReadingPart]


class ReplyGrew(Struct, frozen=True):
    message: Message
    tokens: Sequence[p.TokenGenerated]
    """The tokens that have arrived since the last such event."""


class ApprovalAnswer(Struct, frozen=True):
    choice: str
    """One of the keys of the `choices`."""
    reason: str = ""
    """Why the call is denied, for the model."""


@dataclass(frozen=True, eq=False)
class ApprovalWanted:
    """A call, or a turn that needs a decision, awaits the user's `answer`."""

    title: str
    choices: Mapping[str, str]
    """The words for each, by its key. The key `deny`, which comes last, may get a reason."""
    folder: Path | None = None
    note: str = ""
    call: ToolCallPart | None = None
    diff: str = ""
    """What the call would change, if it writes a file."""
    answer: asyncio.Future[ApprovalAnswer] = field(default_factory=asyncio.Future)

    def respond(self, answer: ApprovalAnswer) -> None:
        """Does nothing if the question has been answered, or its turn has been stopped."""
        if not self.answer.done():
            self.answer.set_result(answer)


class CallStarted(Struct, frozen=True):
    call: ToolCallPart


class CallPrinted(Struct, frozen=True):
    """The running call has new output."""

    text: str


class CallEnded(Struct, frozen=True):
    """A call has its result. One that was denied has never started."""

    call: ToolCallPart
    result: Message


class QuestionReturned(Struct, frozen=True):
    """A question is about to be taken back out of the conversation, so keep it somewhere."""

    question: Message
    edited: int | None


class TurnEnded(Struct, frozen=True):
    request: TurnRequest
    reply: Message | None
    """None if the turn was withdrawn."""
    reason: FinishReason
    error: TermchatError | None
    context: ContextUsage
    probabilities: Sequence[p.TokenProbability]
    prompt: Prompt


class ConversationChanged(Struct, frozen=True):
    """Messages came, went or were completed, or another writer's changes were merged in."""

    merged: bool = False


class SaveFailed(Struct, frozen=True):
    """A save has failed. No further failure is told until a save has succeeded."""

    error: TermchatError


RuntimeEvent = Noticed | Failed | Progressed | ModelReady
CallEvent = Noticed | ApprovalWanted | CallStarted | CallPrinted | CallEnded
_DocumentEvent = DocumentsRefreshed | DocumentsRead
TurnEvent = CallEvent | ContextChanged | _DocumentEvent | ReplyGrew | QuestionReturned | TurnEnded
SaveEvent = Noticed | ConversationChanged | SaveFailed
SessionEvent = TurnEvent | SaveEvent | TurnStarted | Progressed
