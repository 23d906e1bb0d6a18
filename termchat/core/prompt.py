"""What a model is asked, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from termchat.core.message import DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.core.sampling import Sampling
from termchat.core.tools import ToolChoice, ToolSpec


@dataclass(frozen=True)
class Prompt:
    """The messages so far. If the last is the assistant's, the reply continues it."""

    messages: tuple[Message, ...]
    system: str = ""
    think: bool | None = None
    """Whether the model is to think. None leaves it to the template."""
    raw: bool = False
    """Whether the caller has applied a template, so that control tokens in the text are meant."""
    whole: bool = False
    """Whether to refuse a prompt that does not fit, rather than leave out its oldest messages."""
    date: datetime | None = None
    """What a template takes for today. Fixed per conversation, or the cached prefix would break."""
    owner: str = ""
    """The conversation's key in the cache. Without one, no snapshot is read or written."""
    documents: tuple[DocumentPart, ...] = ()
    """Earlier messages' documents that a question may need passages of. Engines ignore them."""
    attached: tuple[DocumentPart, ...] = ()
    """The newest version of every document on the branch. Engines ignore these too."""
    searched: frozenset[str] = frozenset()
    """The origins of the documents that the latest search was in."""
    withdrawn: tuple[Passage, ...] = ()
    """The passages of the latest search that an edit has taken out of `messages`."""
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: ToolChoice = "auto"
    """With `none` the tools stay in the prompt, and so in the cache, but cannot be called."""
    instructions: str = ""
    """The name of the project's file of instructions, if `system` holds one."""

    def seen_from(self, start: int) -> tuple[Message, ...]:
        """Return what the model sees when only the messages from `start` on have room."""
        return (*pinned_among(self.messages[:start]), *self.messages[start:])

    @property
    def from_folder(self) -> tuple[ReadingPart, ...]:
        """The record of what a question is sent with from the working folder, if anything."""
        question = self.messages[-1]
        names = dict.fromkeys((self.instructions, *(each.name for each in question.previews)))
        reading = ReadingPart("folder", tuple(filter(None, names)), tuple(question.previews))
        return (reading,) if question.role == "user" and reading.documents else ()

    @property
    def must_call(self) -> bool:
        return self.tool_choice not in ("auto", "none")

    def bound(self, sampling: Sampling) -> bool:
        """Whether a grammar constrains the answer from its first token."""
        return sampling.constrained or self.must_call

    @property
    def begun(self) -> Message:
        """The reply that the model is to carry on with; an empty one for a new reply."""
        last = self.messages[-1]
        return last if last.role == "assistant" else Message("assistant")


def pinned_among(messages: Sequence[Message]) -> list[Message]:
    """Return the pinned messages, without their tool calls and results.

    A pinned reply brings the words of its question, since templates want a question first.
    """
    kept: list[Message] = []
    asked: Message | None = None
    for message in messages:
        asked = message if message.role == "user" else asked
        if message.pinned and message.role != "tool":
            if asked and not asked.pinned:
                words = asked.text or ", ".join(file.name for file in asked.attachments)
                kept.append(asked.revised(text=words, attachments=(), readings=()))
            kept.append(message.revised(tool_calls=()) if message.tool_calls else message)
            asked = None
    return kept
