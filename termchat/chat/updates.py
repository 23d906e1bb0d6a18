"""What the controller tells its front. Each says that something changed; the front reads what."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.core.protocol import ReplyFinished, TokenProbability


@dataclass(frozen=True)
class BranchChanged:
    fresh: bool = False
    """Another conversation was opened."""


@dataclass(frozen=True)
class ReplyGrew:
    message: Message
    text: str
    thinking: str


@dataclass(frozen=True)
class ReplyEnded:
    message: Message
    result: ReplyFinished | None
    """None if it was stopped, or failed."""
    probabilities: tuple[TokenProbability, ...]


@dataclass(frozen=True)
class StatusChanged:
    pass


@dataclass(frozen=True)
class SettingsChanged:
    pass


@dataclass(frozen=True)
class DraftChanged:
    """By the controller, rather than by typing."""


@dataclass(frozen=True)
class Noticed:
    message: str
    severity: Literal["information", "warning"] = "information"


@dataclass(frozen=True)
class Failed:
    error: TermchatError


@dataclass(frozen=True)
class ModelWanted:
    """The user has to choose a model."""

    reason: str = ""
    vision: bool = False


@dataclass(frozen=True)
class ContextOutgrown:
    """A larger context would help, and the model and the memory allow one."""

    error: TermchatError | None
    """Why a message was refused; None where a reply ran out of room."""
    size: int
    again: Callable[[], object]
    """Takes up what was cut short."""


@dataclass(frozen=True)
class DownloadEnded:
    reference: str
    result: str | TermchatError
    """The model's name, or why there is none."""


Update = (
    DownloadEnded
    | BranchChanged
    | ReplyGrew
    | ReplyEnded
    | StatusChanged
    | SettingsChanged
    | DraftChanged
    | Noticed
    | Failed
    | ModelWanted
    | ContextOutgrown
)
Observer = Callable[[Update], None]
