"""A message and its parts: the one shape that it has from the composer to the template."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from termchat.core.parameters import Overrides
from termchat.core.passages import Passage, ReadChoice, ReadingPart, ReadMode
from termchat.core.text import one_line

Role = Literal["user", "assistant", "tool"]
FinishReason = Literal["stop", "length", "context", "rounds", "cancelled", "interrupted", "error"]
AttachmentKind = Literal["image", "document"]
ROOT = 0
"""The parent of a message that starts a conversation."""
THINK_WORDS = {None: "auto", True: "on", False: "off"}
"""How a reply records a conversation's `think`."""
_RANGE = re.compile(r"(?i)\s*(?:(line|page|slide|cell)s?\s*)?(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?\s*")


@dataclass(frozen=True, slots=True)
class TextPart:
    text: str


@dataclass(frozen=True, slots=True)
class ThinkingPart:
    """What a reasoning model wrote before its answer."""

    text: str


@dataclass(frozen=True)
class Attachment:
    """A file in a message."""

    kind: ClassVar[AttachmentKind]
    name: str
    source: Path | bytes = b""
    """The file's content. Empty for a stored file that has not been located, or is missing."""
    path: str = ""
    """Where its copy is stored, relative to the folder of the session file."""
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class ImagePart(Attachment):
    kind = "image"


@dataclass(frozen=True)
class PicturePart(ImagePart):
    """A picture from inside the document of this name. Only a prompt has one: it is not stored."""

    label: str = ""


@dataclass(frozen=True)
class Range:
    """The part of a document that a user chose, counted from 1 with both ends included."""

    first: int
    last: int
    unit: str = ""
    """`line`, `page`, `slide` or `cell`. Empty until the document's text is extracted."""

    def __str__(self) -> str:
        if self.first == self.last:
            return f"{self.unit} {self.first}".strip()
        return f"{self.unit and self.unit + 's'} {self.first}-{self.last}".strip()

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parse what `str` gives. Return None for anything else, or for an empty range."""
        if found := _RANGE.fullmatch(text):
            first, last = int(found[2]), int(found[3] or found[2])
            if 1 <= first <= last:
                return cls(first, last, (found[1] or "").lower())
        return None


@dataclass(frozen=True)
class DocumentPart(Attachment):
    kind = "document"
    encoding: str = field(default="", compare=False)
    """The code page that its text was guessed to be in. Empty for Unicode and for a PDF."""
    readable: bool = False
    """Whether the model gets what a reader would see of it, rather than its source."""
    read: ReadChoice = "whole"
    """How the document is to reach the model. A front sets `auto` on what a user attaches."""
    range: Range | None = None
    """The only part that the model gets. The source holds all of the file."""
    files: int = 0
    """How many files a folder or a glob gave. 0 for a single file."""
    left_out: int = field(default=0, compare=False)
    """How many of its files or parts cannot be given to any model. The source says which."""
    pictures: int = field(default=0, compare=False)
    """How many pictures it has that a vision model can be shown."""
    origin: str = ""
    """The absolute path or the address that it came from, with any glob or range."""
    link: str = field(default="", compare=False)
    """The path as it was named, if a link led from there to the origin."""
    seal: str = field(default="", compare=False)
    """The proof that this user attached those paths. Without it, they are never read."""
    replaces: str = ""
    """The id of a namesake that could no longer be followed, and that it takes the place of."""
    changes: str = ""
    """What differs from the version before, if it was `taken_up`."""
    packs: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    """The packs of a folder's text, by name, unless they are stored beside its source."""

    @property
    def id(self) -> str:
        """Identifies one version of one document, whatever it is called and however it is read."""
        version = (self.origin, self.path or hash(self.source), str(self.range))
        return hashlib.sha256(repr(version).encode()).hexdigest()[:12]

    @property
    def taken_up(self) -> bool:
        """Whether termchat loaded this version by itself, rather than the user attaching it."""
        return bool(self.changes)

    @property
    def label(self) -> str:
        return f"{self.name}, {self.range}" if self.range else self.name


def what_changed(refreshed: Iterable[DocumentPart]) -> str:
    return "; ".join(one_line(document.changes, 500) for document in refreshed)


def reading_of(documents: Iterable[DocumentPart], mode: ReadMode, *details: Any) -> ReadingPart:
    """Make the record of how some documents were read. `details` are its further fields."""
    names = {document.id: document.name for document in documents}
    return replace(ReadingPart(mode, tuple(dict.fromkeys(names.values())), *details), ids=(*names,))


@dataclass(frozen=True, slots=True)
class ToolCallPart:
    """A reply's request to run a tool. The `tool` message that answers it names its id."""

    id: str
    name: str
    arguments: str = "{}"
    """A JSON object, as text."""
    signature: str = ""
    """What a remote sent with the thinking behind the call and wants back, as JSON."""


@dataclass(frozen=True, slots=True)
class ToolResultPart:
    """What came of a call. It is the text of a `tool` message, which may also hold images."""

    call: str
    text: str = ""
    error: bool = False
    """Whether the call failed or was denied. If so, the text says why."""
    seconds: float = 0.0
    """How long the tool ran."""
    cut: int = 0
    """How many characters were taken out of the text, which says where."""


Part = TextPart | ThinkingPart | Attachment | ReadingPart | ToolCallPart | ToolResultPart
"""A new kind of content must be added here, to `lay_out` and to the session file's format."""
_WITH_TEXT = (TextPart, ToolResultPart)


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    """All the prompt's tokens, including the cached ones."""
    cached_tokens: int = 0
    completion_tokens: int = 0


@dataclass(frozen=True)
class Timings:
    load_s: float = 0.0
    first_token_s: float = 0.0
    tokens_per_s: float = 0.0
    thinking_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Message:
    """A draft, question, reply or tool's result. Immutable, so what it yields can be cached."""

    role: Role = "user"
    parts: tuple[Part, ...] = ()
    id: int = 0
    """Its number in its conversation; 0 outside one. A merge may give it another in the file."""
    parent: int = ROOT
    uid: str = ""
    """Its permanent id, the same in every copy of the file. Empty if written there by hand."""
    created: datetime | None = None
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
    think: Literal["auto", "on", "off"] | None = None
    """Whether the model was to think; None where that is as the conversation says."""
    dropped: int = 0
    """How many of the messages before this reply had no room in the model's context."""
    files_changed: int = 0
    """How many files the tools have changed in this reply, up to and with this round."""
    pinned: bool = False
    """Whether the model still sees it when the messages around it drop out or are summarised."""
    summary: str = ""
    """A note that the model reads in place of this message and all before it."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Keys that this version does not know, kept for the next save."""
    pasted: tuple[tuple[int, int], ...] = ()
    """The start and end of each long paste within its text, which the app shows folded."""
    refreshed: tuple[DocumentPart, ...] = ()
    """The new versions of documents taken up for a reply, which a prompt has with the question."""

    @classmethod
    def of(
        cls,
        role: Role,
        text: str = "",
        attachments: Iterable[Attachment] = (),
        thinking: str = "",
        readings: Iterable[ReadingPart] = (),
        tool_calls: Iterable[ToolCallPart] = (),
        **details: Any,
    ) -> Self:
        return cls(role, _parts(text, attachments, thinking, readings, tool_calls), **details)

    @classmethod
    def of_result(
        cls, result: ToolResultPart, attachments: Iterable[Attachment] = (), **details: Any
    ) -> Self:
        return cls("tool", (*attachments, result), **details)

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, _WITH_TEXT)])

    @property
    def thinking(self) -> str:
        return "".join([part.text for part in self.parts if type(part) is ThinkingPart])

    @property
    def folded(self) -> str:
        """The text that the app shows only on request: the thinking, and the long pastes."""
        return "\n".join(filter(None, [self.thinking, *(self.text[a:z] for a, z in self.pasted)]))

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple([part for part in self.parts if isinstance(part, Attachment)])

    @property
    def images(self) -> list[ImagePart]:
        return [part for part in self.parts if isinstance(part, ImagePart)]

    @property
    def documents(self) -> list[DocumentPart]:
        return [part for part in self.parts if isinstance(part, DocumentPart)]

    @property
    def files(self) -> tuple[Attachment, ...]:
        """All that it may have a stored copy of."""
        return (*self.attachments, *self.refreshed)

    @property
    def brings_documents(self) -> bool:
        """Whether the user attached documents to it, which starts a new subject."""
        return not all(document.taken_up for document in self.documents)

    @property
    def readings(self) -> tuple[ReadingPart, ...]:
        return tuple([part for part in self.parts if type(part) is ReadingPart])

    @property
    def previews(self) -> list[Passage]:
        """What was shown of the working folder's files ahead of a question."""
        return [
            p for reading in self.readings if reading.mode == "folder" for p in reading.passages
        ]

    @property
    def tool_calls(self) -> tuple[ToolCallPart, ...]:
        return tuple([part for part in self.parts if type(part) is ToolCallPart])

    @property
    def tool_result(self) -> ToolResultPart | None:
        return next((part for part in self.parts if type(part) is ToolResultPart), None)

    @property
    def is_blank(self) -> bool:
        """Whether there is nothing in it to send."""
        return not (self.text.strip() or self.attachments or self.tool_calls or self.tool_result)

    def with_files(self, change: Callable[[Any], Attachment]) -> Self:
        """Return a copy in which each of `files` has been changed."""
        refreshed = tuple(map(change, self.refreshed))
        return self.revised(attachments=map(change, self.attachments), refreshed=refreshed)

    def revised(self, **changes: Any) -> Self:
        """Return a changed copy, like `replace`, but also taking kinds of part, such as `text`."""
        content = {
            name: changes.pop(name) if name in changes else getattr(self, name)
            for name in ("text", "attachments", "thinking", "readings", "tool_calls")
        }
        if result := changes.pop("tool_result", self.tool_result):
            if content["text"] != self.text:
                result = replace(result, text=content["text"])
            content["text"] = ""
            return replace(self, parts=(*_parts(**content), result), **changes)
        return replace(self, parts=_parts(**content), **changes)


def _parts(
    text: str,
    attachments: Iterable[Attachment],
    thinking: str,
    readings: Iterable[ReadingPart],
    tool_calls: Iterable[ToolCallPart],
) -> tuple[Part, ...]:
    thought = (ThinkingPart(thinking),) if thinking else ()
    words = (TextPart(text),) if text else ()
    return (*thought, *attachments, *readings, *words, *tool_calls)
