"""Another program's conversation, in the one shape that each importer gives it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple, TypeVar

import msgspec

from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Role, Usage
from termchat.core.parameters import Value
from termchat.core.sampling import SAMPLING
from termchat.store.dates import parse_date
from termchat.store.export.text import fenced

LossKind = Literal["conversation", "attachment", "tool call", "other part"]
_Record = TypeVar("_Record")
_MILLISECONDS_FROM = 1e11


class Loss(NamedTuple):
    """Something that could not be brought."""

    kind: LossKind
    name: str
    reason: str = ""


@dataclass(frozen=True)
class ForeignFile:
    """An attachment, which is read only if its message is new."""

    name: str
    read: Callable[[], bytes] | None
    why_absent: str = "it is not in the export"


@dataclass
class ForeignMessage:
    """A step in the other program's tree. Several steps may make up one reply."""

    key: str
    parent: str | None
    role: Role = "assistant"
    """A step with no content, such as a tool's result, only links its parent to its children."""
    text: str = ""
    thinking: str = ""
    files: list[ForeignFile] = field(default_factory=list)
    created: datetime | None = None
    model: str = ""
    usage: Usage | None = None
    finish: FinishReason | None = None
    losses: list[Loss] = field(default_factory=list)

    @property
    def has_content(self) -> bool:
        return bool(self.text.strip() or self.thinking.strip() or self.files)


@dataclass
class ForeignChat:
    """A conversation as its program recorded it."""

    program: str
    key: str
    """This is the same in every export of the conversation."""
    title: str
    messages: list[ForeignMessage] = field(default_factory=list)
    head: str | None = None
    created: datetime | None = None
    system: str | None = None
    sampling: dict[str, Value] = field(default_factory=dict)
    pinned: bool = False
    tags: tuple[str, ...] = ()
    losses: list[Loss] = field(default_factory=list)

    def keep_options(self, options: Mapping[str, object]) -> None:
        """Keep the options that are sampling parameters here too."""
        for name, value in options.items():
            try:
                self.sampling |= {} if value is None else SAMPLING.parse({name: value})
            except TermchatError:
                self.losses.append(Loss("other part", f"the setting {name}"))


def parse_record(raw: object, shape: type[_Record]) -> _Record:
    """Convert a record, or raise `msgspec.ValidationError`. Unknown keys are ignored."""
    try:
        return msgspec.convert(raw, shape, strict=False)
    except UnicodeEncodeError:  # msgspec tried half a surrogate pair as a key or a number
        raise msgspec.ValidationError("Invalid text") from None


def foreign_date(value: object) -> datetime | None:
    """Parse Unix time or ISO 8601. Anything else gives None, since the words matter more."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float | str) and (seconds := float(value)) > 0:
            scale = 1000 if seconds > _MILLISECONDS_FROM else 1
            return datetime.fromtimestamp(seconds / scale, UTC)
    with suppress(ValueError):
        return parse_date(datetime.fromisoformat(value)) if isinstance(value, str) else None
    return None


def code_block(title: str, language: str, code: str) -> str:
    """Write a document that was shown beside the chat as a part of the reply."""
    heading = f"**{' '.join(title.split())}**\n\n" if title.strip() else ""
    return heading + fenced(code, re.sub(r"[^A-Za-z0-9+#-]", "", language))
