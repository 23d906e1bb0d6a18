"""Tells, before a message is sent, how its documents would be read and at what cost."""

import math
from dataclasses import dataclass, replace

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import ReadMode
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.documents.by_passages import passage_budget
from termchat.runtime.documents.by_query import wants_query
from termchat.runtime.documents.notes import NoteSizes
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.documents.whole import present, whole_documents, with_readable_pages
from termchat.runtime.models.handle import ModelHandle
from termchat.runtime.tasks import in_thread

_BRIEFING, _QUERY = 300, 30
"""The usual tokens that a model reads for a query, and that it writes."""


@dataclass(frozen=True)
class ReadingCost:
    tokens: int
    seconds: float | None
    """The wait until the reply begins. None where the model's speed is not known yet."""
    fits: bool = True
    parts: int = 0


@dataclass(frozen=True)
class ReadingForecast:
    document: DocumentPart
    """The document as it would go: a web page may go as its readable text."""
    mode: ReadMode
    """Under `auto`, a question about the whole would turn `passages` into `parts`."""
    automatic: ReadMode
    """What `auto` would make of it."""
    costs: dict[ReadMode, ReadingCost]


async def forecast(
    model: ModelHandle, prompt: Prompt, sampling: Sampling, *, by_meaning: bool
) -> dict[str, ReadingForecast]:
    """Make a forecast for each document of the last message, by its id."""
    sizer = await DocumentSizer.of(model, prompt, sampling)
    documents = present((await with_readable_pages(prompt.messages[-1], sizer)).documents)
    whole, forecasts = await whole_documents(documents, sizer), {}
    for each in documents:
        tokens = await sizer.whole(each)
        alone: ReadMode = (
            "whole" if await whole_documents([replace(each, read="auto")], sizer) else "passages"
        )
        mode: ReadMode = "whole" if each in whole else "passages"
        if await in_thread(wants_query, replace(each, read="auto")):
            mode = alone = "query"
        has_table = await in_thread(wants_query, replace(each, read="query"))
        costs = _costs(sizer, tokens, has_table, by_meaning)
        mode, automatic = (mode, mode) if each.read == "auto" else (each.read, alone)
        forecasts[each.id] = ReadingForecast(each, mode, automatic, costs)
    return forecasts


def _costs(
    sizer: DocumentSizer, tokens: int, has_table: bool, by_meaning: bool
) -> dict[ReadMode, ReadingCost]:
    info, speed = sizer.info, sizer.model.speed
    found = max(
        0, min(tokens, passage_budget(info, sizer.room, by_meaning=by_meaning).usual_tokens)
    )
    fits = tokens < sizer.context - sizer.question
    costs: dict[ReadMode, ReadingCost] = {
        "whole": ReadingCost(tokens, speed.seconds(info, tokens), fits),
        "passages": ReadingCost(found, speed.seconds(info, found), found > 0),
        "query": ReadingCost(_BRIEFING, speed.seconds(info, _BRIEFING, _QUERY), has_table),
    }
    try:
        sizes = NoteSizes.of(info, sizer.context)
    except TermchatError:
        return costs | {"parts": ReadingCost(tokens, None, fits=False)}
    parts = math.ceil(tokens / sizes.part)
    each = speed.seconds(info, tokens // parts + sizes.note, sizes.note)
    return costs | {"parts": ReadingCost(tokens, each and each * parts, parts=parts)}
