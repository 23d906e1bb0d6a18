"""Another program's conversation, in the one shape that each reader gives."""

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
    """The same in every export of this conversation."""
    title: str
    messages: list[ForeignMessage] = field(default_factory=list)
    head: str | None = None
    created: datetime | None = None
    system: str | None = None
    sampling: dict[str, Value] = field(default_factory=dict)
    pinned: bool = False
    tags: tuple[str, ...] = ()
    losses: list[Loss] = field(default_factory=list)

    def take_options(self, options: Mapping[str, object]) -> None:
        """Keep those that are sampling parameters here too."""
        for name, value in options.items():
            try:
                self.sampling |= {} if value is None else SAMPLING.parse({name: value})
            except TermchatError:
                self.losses.append(Loss("other part", f"the setting {name}"))


def read_record(raw: object, shape: type[_Record]) -> _Record:
    """Raises `msgspec.ValidationError`. Keys that the shape lacks are passed over."""
    try:
        return msgspec.convert(raw, shape, strict=False)
    except UnicodeEncodeError:  # msgspec tried half a surrogate pair as a key or a number
        raise msgspec.ValidationError("Invalid text") from None


def foreign_date(value: object) -> datetime | None:
    """From Unix time or from text. None for what is no date, since the words matter more."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, int | float | str) and (seconds := float(value)) > 0:
            scale = 1000 if seconds > _MILLISECONDS_FROM else 1
            return datetime.fromtimestamp(seconds / scale, UTC)
    return parse_date(value)


def code_block(title: str, language: str, code: str) -> str:
    """A document that was shown beside the chat, as a part of the reply."""
    fence = "`" * (max(map(len, re.findall("```+", code)), default=2) + 1)
    heading = f"**{' '.join(title.split())}**\n\n" if title.strip() else ""
    return f"{heading}{fence}{re.sub(r'[^A-Za-z0-9+#-]', '', language)}\n{code.rstrip()}\n{fence}"
