"""Has a model read every part of some documents, so that it can answer from its notes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message, reading_of
from termchat.core.passages import Passage, ReadingPart
from termchat.core.text import counted
from termchat.media.layout import fenced
from termchat.media.sections import sections_of
from termchat.retrieval.parts import DocumentSlice, divide
from termchat.runtime.documents.notes import NoteSizes, NoteWriter
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.events import OnProgress
from termchat.runtime.tasks import in_thread

MOST_PARTS = 2000
_INTRODUCTION = 40
_PART = "The text above is one part of a longer document."
_NOTES = "The notes above are on consecutive parts of a long document."
_SUMMARISE = "Summarise it in a few sentences. Keep its most important facts, names and numbers."
_COMBINE = "Combine them into one short note. Keep the most important facts, names and numbers."
_FOR_A_REQUEST = (
    "A reader asks of the whole document:\n\n{}\n\n"
    "Write down briefly what the text above has that helps with this. Use only the text above."
)


@dataclass(frozen=True)
class PartReader:
    """Some documents in parts, and what is asked of each. All plain summaries share their notes."""

    _documents: Sequence[DocumentPart]
    _parts: Sequence[DocumentSlice]
    _asked: str
    _sizer: DocumentSizer
    _writer: NoteWriter

    @classmethod
    async def of(
        cls,
        documents: Sequence[DocumentPart],
        question: str,
        sizer: DocumentSizer,
        owner: str,
        on_progress: OnProgress,
    ) -> Self:
        """An empty `question` asks for a plain summary."""
        sizes = NoteSizes.of(
            sizer.info, sizer.context, sum(await sizer.texts([question])) * bool(question)
        )
        if (count := await sizer.total(documents) // sizes.part) > MOST_PARTS:
            raise TermchatError(
                "attachment",
                f"{reading_of(documents, 'parts').names} would be read in {count:,} parts, and the "
                f"limit is {MOST_PARTS:,}. Attach less of it, or ask about one thing in it.",
            )
        parts: list[DocumentSlice] = []
        for document in documents:
            parts += await in_thread(_divide, document, await sizer.whole(document), sizes.part)
        asked = question and _FOR_A_REQUEST.format(question)
        return cls(documents, parts, asked, sizer, NoteWriter(sizer, sizes, owner, on_progress))

    async def unread(self) -> tuple[int, float | None]:
        """Count the parts that have no note yet, and estimate the seconds that those will take."""
        known = await self._writer.known(self._parts, self._request)
        count = len(self._parts) - len(known)
        return count, self._writer.seconds(count)

    async def read(self, room: int, seen: Sequence[Message]) -> ReadingPart:
        """Take notes of at most `room` tokens."""

        async def fits(notes: list[Passage]) -> bool:
            blocks = "\n\n".join(fenced(f"[10] {note.label}", note.text) for note in notes)
            most = min(room - _INTRODUCTION, 2 * self._writer.sizes.part)
            return sum(await self._sizer.texts([blocks])) <= most

        written = await self._writer.write(self._parts, self._request, "reading part")
        combining = f"{_NOTES} {self._asked or _COMBINE}"
        notes = tuple(await self._writer.condense(written, combining, fits))
        known = any(r.passages == notes for m in seen if m.role == "user" for r in m.readings)
        return self._record(*(((), notes) if known else (notes, ())))

    def preview(self) -> ReadingPart:
        """Show where the notes would stand, without taking any."""
        notes = f"(The model's notes on {counted(len(self._parts), 'part')} would stand here.)"
        return self._record((Passage(self._documents[0].name, "", notes),), ())

    @property
    def _request(self) -> str:
        return f"{_PART} {self._asked or _SUMMARISE}"

    def _record(self, given: tuple[Passage, ...], in_view: tuple[Passage, ...]) -> ReadingPart:
        count = len(self._parts)
        return reading_of(self._documents, "parts", given, in_view, count, count)


def _divide(document: DocumentPart, tokens: int, part_tokens: int) -> list[DocumentSlice]:
    sections = sections_of(document)
    size = sum(len(section.text.encode(errors="replace")) for section in sections)
    return list(divide(document.name, sections, int(part_tokens * max(1.0, size / tokens))))
