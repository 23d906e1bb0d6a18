"""Decides which of a question's documents go to the model whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from termchat.core.message import DocumentPart, Message
from termchat.media.layout import is_missing
from termchat.media.sections import is_html
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.tasks import in_thread


async def with_readable_pages(question: Message, sizer: DocumentSizer) -> Message:
    """Have web pages go as their readable text where the documents do not fit as they are."""
    documents = present(question.documents)
    insisting = all(document.read == "whole" for document in documents)
    room = sizer.context - sizer.question if insisting else sizer.room_for_whole
    if await sizer.total(documents) <= room:
        return question
    pages = await in_thread(lambda: list(filter(is_html, documents)))
    readable = {page: replace(page, readable=True) for page in pages}
    files = (readable.get(f, f) if isinstance(f, DocumentPart) else f for f in question.attachments)
    return question.revised(attachments=files)


async def whole_names(documents: Sequence[DocumentPart], sizer: DocumentSizer) -> list[str]:
    """Name those that go whole: all if they fit, and else the smallest, in half of the room.

    Documents of one name go the same way, since a reply's record knows them by it.
    """
    choices = {document.name: document.read for document in documents}
    tokens: Counter[str] = Counter()
    for document in documents:
        tokens[document.name] += await sizer.whole(document)
    whole = {name for name, choice in choices.items() if choice == "whole"}
    free = sorted((name for name in choices if choices[name] == "auto"), key=tokens.__getitem__)
    all_fit = len(whole) + len(free) == len(choices) and tokens.total() <= sizer.room_for_whole
    room = (sizer.room_for_whole if all_fit else sizer.room // 2) - sum(tokens[n] for n in whole)
    for name in free:
        if (room := room - tokens[name]) >= 0:
            whole.add(name)
    return [name for name in choices if name in whole]


def present(documents: Sequence[DocumentPart]) -> list[DocumentPart]:
    return [document for document in documents if not is_missing(document)]
