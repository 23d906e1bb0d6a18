"""The outcome of one question."""

from dataclasses import dataclass, field
from pathlib import Path

from termchat.core.calls import CallRecord
from termchat.core.errors import TermchatError
from termchat.core.message import FinishReason, Timings, Usage
from termchat.core.passages import Passage
from termchat.core.protocol import TokenProbability


@dataclass(frozen=True)
class Answer:
    """The outcome of one question, with the fields of `termchat run --json` in the same order."""

    text: str = ""
    thinking: str = ""
    finish_reason: FinishReason = "error"
    error: TermchatError | None = None
    model: str = ""
    seed: int | None = None
    session: Path | None = None
    replayed: bool = False
    dropped_messages: int = 0
    usage: Usage = field(default_factory=Usage)
    timings: Timings = field(default_factory=Timings)
    probs: tuple[TokenProbability, ...] = ()
    sources: list[Passage] = field(default_factory=list, hash=False)
    """The passages, or the notes on parts, that the model was given. A whole document adds none."""
    tool_calls: list[CallRecord] = field(default_factory=list, hash=False)
    """Each call that the model made on the way, with its outcome."""
    left_out: dict[str, str] = field(default_factory=dict, hash=False)
    """Why files of the question's folders, or parts of its documents, were left out."""
