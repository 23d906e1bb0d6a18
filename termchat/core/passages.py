"""The pieces of a document, and the record of which a reply was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from termchat.core.errors import TermchatError
from termchat.core.text import counted, did_you_mean, one_line

ReadMode = Literal["whole", "passages", "parts", "query", "folder"]
"""`folder` stands for files of the tools' working folder, which nobody has attached."""
ReadChoice = Literal["auto", "whole", "passages", "parts", "query"]
READ_CHOICES: tuple[ReadChoice, ...] = get_args(ReadChoice)
_MOST_NAMES = 3


@dataclass(frozen=True, slots=True)
class Section:
    """A page, slide, sheet or chapter of a document, or all of a text file."""

    name: str
    """The file's name, or its relative path within a folder."""
    where: str
    """Its place, such as `p. 12`, `slide 3`, `sheet Sales` or a heading. Plain text has none."""
    text: str
    first_line: int = 0
    """The number of its first line in the text. 0 where `where` tells its place."""
    exact: str = ""
    """A sheet's table with every digit of its numbers, where the text shows them rounded."""

    def named(self, name: str) -> "Section":
        return Section(name, self.where, self.text, self.first_line, self.exact)


@dataclass(frozen=True)
class Passage:
    """What a model was given: a piece of a document, its note on one, or a query's result."""

    name: str
    """The file's name, or its path within a folder."""
    where: str
    """Its place as people write it: `p. 12`, `lines 40-72`, `slide 3`."""
    text: str

    @property
    def label(self) -> str:
        return ", ".join(one_line(each) for each in (self.name, self.where) if each)


@dataclass(frozen=True, slots=True)
class ReadingPart:
    """How some documents reached the model for one reply. The prompt has it with the question."""

    mode: ReadMode
    documents: tuple[str, ...]
    """The names of the attachments."""
    passages: tuple[Passage, ...] = ()
    """The passages given, best first; for `parts`, the notes in the documents' order."""
    in_view: tuple[Passage, ...] = ()
    """The passages that an earlier turn had put in the context, and that were not repeated."""
    read: int = 0
    """How many passages, parts or rows were read. `passages` has neighbours joined into one."""
    total: int = 0
    pictures: tuple[Passage, ...] = ()
    """The places of the pictures that the model was shown, such as `picture 3`."""
    ids: tuple[str, ...] = ()
    """The `id` of each attachment. Older files have only their names."""

    @property
    def found_nothing(self) -> bool:
        return self.mode == "passages" and self.total > 0 and not self.sources

    @property
    def sources(self) -> tuple[Passage, ...]:
        return self.passages + self.in_view

    @property
    def query(self) -> str:
        """The query that was run, if any. It is the first line of its passage."""
        queried = self.mode == "query" and self.passages
        return self.passages[0].text.partition("\n")[0] if queried else ""

    @property
    def names(self) -> str:
        names = [one_line(name, 60) for name in self.documents]
        return ", ".join(names) if len(names) <= _MOST_NAMES else counted(len(names), "document")

    @property
    def extent(self) -> str:
        """How much was read, such as `3 of 214 passages read, 1 picture shown`."""
        shown = f", {counted(len(self.pictures), 'picture')} shown" if self.pictures else ""
        return self._text_extent + shown

    @property
    def _text_extent(self) -> str:
        if self.found_nothing:
            return f"nothing in {counted(self.total, 'passage')} fits the question"
        if self.mode == "passages":
            return f"{self.read:,} of {counted(self.total, 'passage')} read"
        if self.mode == "query":
            return f"{one_line(self.query, 2000)} · all {counted(self.total, 'row')}"
        if self.mode == "parts":
            return f"read in {counted(self.total, 'part')}, answered from notes"
        return "sent from the working folder" if self.mode == "folder" else "read whole"


def numbered_sources(readings: Sequence[ReadingPart]) -> list[tuple[Passage, ReadingPart]]:
    """List the passages as the prompt numbers them, and then those from earlier turns."""
    given = [(passage, each) for each in readings for passage in each.passages]
    return given + [(passage, each) for each in readings for passage in each.in_view]


def parse_read(typed: object) -> ReadChoice:
    wanted = str(typed).strip().lower()
    for choice in READ_CHOICES:
        if choice == wanted:
            return choice
    problem = (
        f"read must be auto, whole, passages, parts or query, not {one_line(repr(typed), 40)}."
    )
    raise TermchatError("setting", problem + did_you_mean(wanted, READ_CHOICES))
