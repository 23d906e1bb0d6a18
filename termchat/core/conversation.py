"""A conversation, which is a tree of messages, and the persona that one may start from."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from termchat.core.message import ROOT, Message
from termchat.core.parameters import Overrides, Value

_UID_BYTES = 6
_MOST_DELETED = 1000


def now() -> datetime:
    return datetime.now(UTC)


@dataclass
class Conversation:
    title: str = ""
    created: datetime | None = None
    model: str = ""
    system: str | None = None
    """The system prompt. None leaves it to the config, and an empty string means none."""
    think: bool | None = None
    sampling: dict[str, Value] = field(default_factory=dict)
    """The sampling parameters that the user has changed."""
    head: int = ROOT
    """The last message of the branch being shown."""
    messages: dict[int, Message] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)
    pinned: bool = False
    tags: tuple[str, ...] = ()
    persona: str = ""
    """The name of the persona that its settings were copied from."""
    tools: tuple[str, ...] = ()
    """The toolsets that it asks for. That grants nothing by itself."""
    working_folder: str = ""
    """Where its tools last worked. That grants nothing either."""
    highest_removed: int = field(default=0, compare=False)
    """The highest id of a removed message, so that no id is used twice while it is open."""
    deleted: tuple[str, ...] = field(default=(), compare=False)
    """The uids of the messages deleted last, so that another window does not put them back."""

    @property
    def highest_id(self) -> int:
        return max(self.highest_removed, max(self.messages, default=0))

    def copy(self) -> "Conversation":
        """Return a copy that later changes do not reach. It shares the immutable messages."""
        return replace(self, sampling=dict(self.sampling), messages=dict(self.messages))

    def retag(self, added: Iterable[str] = (), removed: Collection[str] = ()) -> None:
        self.tags = tuple(tag for tag in dict.fromkeys((*self.tags, *added)) if tag not in removed)

    def branch(self, last: int | None = None) -> list[Message]:
        """Return the messages from the start to `last`, by default the head."""
        path = []
        current = self.head if last is None else last
        while current != ROOT:
            path.append(self.messages[current])
            current = path[-1].parent
        return path[::-1]

    def children(self) -> dict[int, list[int]]:
        """Return the ids under each parent, oldest first."""
        children: dict[int, list[int]] = {}
        for message in self.messages.values():
            children.setdefault(message.parent, []).append(message.id)
        return {parent: sorted(ids) for parent, ids in children.items()}

    def forks(self) -> list[list[int]]:
        """Return each group of several siblings. In a long chat, `children` is much slower."""
        messages, forks = self.messages.values(), dict[int, list[int]]()
        counts = Counter(map(attrgetter("parent"), messages))
        if len(counts) < len(messages):
            for message in (each for each in messages if counts[each.parent] > 1):
                forks.setdefault(message.parent, []).append(message.id)
        return list(map(sorted, forks.values()))

    def add(self, parent: int, message: Message) -> Message:
        """Give a message its ids and its date, put it under `parent`, and make it the head."""
        self.head, uid = self.highest_id + 1, secrets.token_hex(_UID_BYTES)
        added = replace(message, id=self.head, parent=parent, uid=uid, created=now())
        self.messages[added.id] = added
        return added

    def update(self, message_id: int, **changes: Any) -> Message:
        self.messages[message_id] = self.messages[message_id].revised(**changes)
        return self.messages[message_id]

    def show(self, message_id: int) -> None:
        """Move the head to the newest branch that passes through a message."""
        children = self.children()
        while message_id in children:
            message_id = children[message_id][-1]
        self.head = message_id

    def below(self, message_id: int) -> list[Message]:
        """Return a message with all that follows from it, parents first."""
        children, found = self.children(), [self.messages[message_id]]
        for message in found:
            found.extend(self.messages[child] for child in children.get(message.id, ()))
        return found

    def remove(self, message_id: int) -> list[Message]:
        """Take out a message with all that follows from it, parents first."""
        removed = [self.messages.pop(message.id) for message in self.below(message_id)]
        self.highest_removed = max(self.highest_removed, *(message.id for message in removed))
        self.note_deleted(message.uid for message in removed if message.uid)
        if self.head not in self.messages:
            self.show(removed[0].parent)
        return removed

    def note_deleted(self, uids: Iterable[str]) -> None:
        """Add uids to `deleted`, and take off it any message that is in the conversation."""
        if listed := dict.fromkeys((*self.deleted, *uids)):
            present = {message.uid for message in self.messages.values()}
            self.deleted = tuple(uid for uid in listed if uid not in present)[-_MOST_DELETED:]

    def restore(self, removed: Sequence[Message]) -> None:
        """Undo `remove`. If the parent has gone since, the messages become a new root."""
        for message in removed:
            parent = message.parent if message.parent in self.messages else ROOT
            self.messages[message.id] = replace(message, parent=parent)
        self.note_deleted(())
        self.show(removed[0].id)


@dataclass(frozen=True)
class Persona:
    """A named system prompt, with the settings that go with it.

    A conversation gets a copy of these, so a later change to the persona does not reach it.
    """

    name: str = ""
    system: str | None = None
    """The system prompt. None leaves it to the config, as for `think` and what `sampling` lacks."""
    model: str = ""
    think: bool | None = None
    tools: tuple[str, ...] = ()
    """The names of toolsets. Naming one grants nothing."""
    sampling: Overrides = field(default_factory=dict)
    attach: tuple[str, ...] = ()
    """The absolute paths and the addresses that its conversations start with."""
