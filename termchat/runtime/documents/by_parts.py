"""Has a model read every part of some documents, so that it can answer from its notes."""

from collections.abc import Sequence

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.core.passages import Passage, ReadingPart
from termchat.media.layout import fenced
from termchat.media.sections import sections_of
from termchat.retrieval.parts import DocumentSlice, divide
from termchat.retrieval.question import is_plain_summary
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


async def read_by_parts(
    documents: Sequence[DocumentPart],
    question: str,
    sizer: DocumentSizer,
    room: int,
    seen: Sequence[Message],
    owner: str,
    on_progress: OnProgress,
) -> ReadingPart:
    """Take notes of at most `room` tokens. All plain requests for a summary share theirs."""
    plain = is_plain_summary(question)
    sizes = NoteSizes.of(
        sizer.info, sizer.context, 0 if plain else sum(await sizer.texts([question]))
    )
    names = tuple(dict.fromkeys(document.name for document in documents))
    if (count := await sizer.total(documents) // sizes.part) > MOST_PARTS:
        raise TermchatError(
            "attachment",
            f"{', '.join(names)} would be read in {count:,} parts, and the limit is "
            f"{MOST_PARTS:,}. Attach less of it, or ask about something that it names.",
        )
    parts: list[DocumentSlice] = []
    for document in documents:
        parts += await in_thread(_divide, document, await sizer.whole(document), sizes.part)

    async def fits(notes: list[Passage]) -> bool:
        blocks = "\n\n".join(fenced(f"[10] {note.label}", note.text) for note in notes)
        return sum(await sizer.texts([blocks])) <= min(room - _INTRODUCTION, 2 * sizes.part)

    asked, writer = _FOR_A_REQUEST.format(question), NoteWriter(sizer, sizes, owner, on_progress)
    written = await writer.write(parts, f"{_PART} {_SUMMARISE if plain else asked}", "reading part")
    notes = tuple(await writer.condense(written, f"{_NOTES} {_COMBINE if plain else asked}", fits))
    known = any(r.passages == notes for m in seen if m.role == "user" for r in m.readings)
    given, in_view = ((), notes) if known else (notes, ())
    return ReadingPart("parts", names, given, in_view, len(parts), len(parts))


def _divide(document: DocumentPart, tokens: int, part_tokens: int) -> list[DocumentSlice]:
    sections = sections_of(document)
    size = sum(len(section.text.encode(errors="replace")) for section in sections)
    return list(divide(document.name, sections, int(part_tokens * max(1.0, size / tokens))))
