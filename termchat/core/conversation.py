"""A conversation: a tree of messages, of which one branch is shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from termchat.core.parameters import Overrides, Value

Role = Literal["user", "assistant"]
FinishReason = Literal["stop", "length", "context", "cancelled", "interrupted", "error"]
AttachmentKind = Literal["image", "document"]
ROOT = 0
"""The parent of a message that starts a conversation."""


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class Attachment:
    name: str
    kind: AttachmentKind
    path: str
    """Relative to the folder of the session file."""
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    """Including the cached ones."""
    cached_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Timings:
    load_s: float = 0.0
    first_token_s: float = 0.0
    tokens_per_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Message:
    """Immutable, so that what is derived from one can be cached by its identity."""

    id: int
    parent: int
    role: Role
    text: str
    created: datetime | None = None
    attachments: tuple[Attachment, ...] = ()
    thinking: str = ""
    finish: FinishReason | None = None
    error: str = ""
    model: str = ""
    seed: int | None = None
    usage: Usage | None = None
    timings: Timings | None = None
    system: str | None = None
    """The system prompt behind this reply; None where it is the conversation's."""
    sampling: Overrides | None = None
    """The sampling behind this reply; None where it is the conversation's."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Keys that this version does not know, kept for the next save."""


@dataclass(frozen=True)
class Draft:
    """A message that has not been sent."""

    text: str = ""
    attachments: tuple[Attachment, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.attachments)


@dataclass
class Conversation:
    title: str = ""
    created: datetime | None = None
    model: str = ""
    system: str | None = None
    """None leaves it to the config; an empty string means no system prompt."""
    think: bool | None = None
    sampling: dict[str, Value] = field(default_factory=dict)
    """Only what the user changed."""
    head: int = ROOT
    """The last message of the branch being shown."""
    messages: dict[int, Message] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    def copy(self) -> "Conversation":
        """A copy that later changes do not reach. Cheap, since messages are immutable."""
        return replace(self, sampling=dict(self.sampling), messages=dict(self.messages))

    def branch(self, last: int | None = None) -> list[Message]:
        """The messages from the start to `last`, by default the head."""
        path = []
        current = self.head if last is None else last
        while current != ROOT:
            path.append(self.messages[current])
            current = path[-1].parent
        return path[::-1]

    def children(self) -> dict[int, list[int]]:
        """The ids under each parent, oldest first."""
        children: dict[int, list[int]] = {}
        for message in self.messages.values():
            children.setdefault(message.parent, []).append(message.id)
        return {parent: sorted(ids) for parent, ids in children.items()}

    def add(self, parent: int, role: Role, text: str, **details: Any) -> Message:
        """Add a message under `parent` and make it the head."""
        message = Message(max(self.messages, default=0) + 1, parent, role, text, now(), **details)
        self.messages[message.id] = message
        self.head = message.id
        return message

    def update(self, message_id: int, **changes: Any) -> Message:
        self.messages[message_id] = replace(self.messages[message_id], **changes)
        return self.messages[message_id]

    def show(self, message_id: int) -> None:
        """Move the head to the newest branch that passes through a message."""
        children = self.children()
        while message_id in children:
            message_id = children[message_id][-1]
        self.head = message_id

    def remove(self, message_id: int) -> list[Message]:
        """Take out a message with all that follows from it, parents first."""
        children = self.children()
        removed = [self.messages.pop(message_id)]
        for message in removed:
            removed.extend(self.messages.pop(child) for child in children.get(message.id, ()))
        if self.head not in self.messages:
            self.show(removed[0].parent)
        return removed

    def restore(self, removed: Iterable[Message]) -> None:
        """Undo `remove`, under new ids where the old ones have been taken since."""
        moved: dict[int, int] = {}
        highest = max(self.messages, default=0)
        for message in removed:
            moved[message.id] = highest + 1 if message.id in self.messages else message.id
            highest = max(highest, moved[message.id])
            kept = message.parent if message.parent in self.messages else ROOT
            parent = moved.get(message.parent, kept) if len(moved) > 1 else kept
            self.messages[moved[message.id]] = replace(message, id=moved[message.id], parent=parent)
        self.show(next(iter(moved.values())))
