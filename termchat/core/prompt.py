"""What a model is asked, as plain data."""

from dataclasses import dataclass
from datetime import datetime

from termchat.core.message import Message


@dataclass(frozen=True)
class Prompt:
    """The messages so far. If the last is the assistant's, the reply continues it."""

    messages: tuple[Message, ...]
    system: str = ""
    think: bool | None = None
    """None leaves it to the template."""
    raw: bool = False
    """The caller has applied a template itself, so control tokens in the text are meant."""
    whole: bool = False
    """Refuse a prompt that does not fit, rather than leave out its oldest messages."""
    date: datetime | None = None
    """What a template takes for today. Fixed per conversation, or the cached prefix would break."""
    owner: str = ""
    """The conversation's key in the cache. Without one, no snapshot is read or written."""

    @property
    def begun(self) -> Message:
        """The reply that the model is to carry on with; an empty one for a new reply."""
        last = self.messages[-1]
        return last if last.role == "assistant" else Message("assistant")
