"""What a model is asked, as plain data."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from termchat.core.conversation import AttachmentKind, Role


@dataclass(frozen=True)
class File:
    """An attachment whose content can be read."""

    name: str
    kind: AttachmentKind
    source: Path | bytes


@dataclass(frozen=True)
class Turn:
    role: Role
    text: str
    files: tuple[File, ...] = ()
    thinking: str = ""


@dataclass(frozen=True)
class Prompt:
    """The turns so far. If the last is the assistant's, the reply continues it."""

    turns: tuple[Turn, ...]
    system: str = ""
    think: bool | None = None
    """None leaves it to the template."""
    raw: bool = False
    """The caller has applied a template itself, so control tokens in the text are meant."""
    whole: bool = False
    """Refuse a prompt that does not fit, rather than leave out its oldest turns."""
    date: datetime | None = None
    """What a template takes for today. Fixed per conversation, or the cached prefix would break."""
    owner: str = ""
    """The conversation's key in the cache. Without one, no snapshot is read or written."""
