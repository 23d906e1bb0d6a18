"""Decides which of a question's documents go to the model whole."""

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


async def whole_documents(
    documents: Sequence[DocumentPart], sizer: DocumentSizer, *, patient: bool = False
) -> list[DocumentPart]:
    """List those that go whole: all if they fit, and else the smallest, in half of the room.

    Unless the user is `patient`, `auto` takes only as much as the model reads without a long wait.
    """
    tokens = {document: await sizer.whole(document) for document in documents}
    whole = {document for document in documents if document.read == "whole"}
    free = sorted((each for each in tokens if each.read == "auto"), key=tokens.__getitem__)
    total, used = sum(tokens.values()), sum(tokens[each] for each in whole)
    all_fit = len(whole) + len(free) == len(tokens) and total <= sizer.room_for_whole
    if all_fit and (patient or sizer.is_quick(total)):
        return list(tokens)
    for document in free:
        if (used := used + tokens[document]) <= sizer.room // 2 and sizer.is_quick(2 * used):
            whole.add(document)
    return [document for document in tokens if document in whole]


def present(documents: Sequence[DocumentPart]) -> list[DocumentPart]:
    return [document for document in documents if not is_missing(document)]
