"""Summarises a conversation for the list of conversations."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from termchat.core.conversation import Conversation
from termchat.core.text import one_line
from termchat.store.library.excerpts import plain_line
from termchat.store.sessions.labels import title_of

_PREVIEWED = 600


@dataclass(frozen=True)
class Summary:
    """What the list of conversations shows about one session file."""

    id: str
    path: Path
    title: str
    updated: datetime
    """The latest `created` in the file; the file's own time only if it has none."""
    model: str = ""
    messages: int = 0
    """The number of messages in all branches."""
    preview: str = ""
    """The start of the last message shown."""
    problem: str = ""
    """Why the file does not open, if it does not."""
    pinned: bool = False
    tags: tuple[str, ...] = ()


def modified(path: Path) -> datetime:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except (OSError, ValueError, OverflowError):
        return datetime.fromtimestamp(0, UTC)


def summarise(path: Path, conversation: Conversation, modified: datetime) -> Summary:
    dates = [conversation.created, *(message.created for message in conversation.messages.values())]
    last = next((m.text for m in reversed(conversation.branch()) if m.text.strip()), "")
    return Summary(
        path.stem,
        path,
        title_of(conversation),
        max(filter(None, dates), default=modified),
        conversation.model,
        len(conversation.messages),
        one_line(plain_line(last.lstrip()[:_PREVIEWED])),
        pinned=conversation.pinned,
        tags=conversation.tags,
    )
