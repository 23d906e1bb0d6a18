"""Tells, before a message is sent, how its documents would be read and at what cost."""

import math
from dataclasses import dataclass

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.core.passages import ReadMode
from termchat.core.prompt import Prompt
from termchat.core.sampling import Sampling
from termchat.runtime.model_task import ModelTask
from termchat.runtime.reading.by_passages import passage_budget
from termchat.runtime.reading.choice import present, whole_names, with_readable_pages
from termchat.runtime.reading.notes import NoteSizes
from termchat.runtime.reading.sizes import DocumentSizer


@dataclass(frozen=True)
class ReadingCost:
    tokens: int
    seconds: float | None
    """Until the reply begins. None where the model's speed is not known yet."""
    fits: bool = True
    parts: int = 0


@dataclass(frozen=True)
class ReadingForecast:
    document: DocumentPart
    """As it would go, which for a web page may be as its readable text."""
    mode: ReadMode
    """Under `auto`, a question about the whole would turn `passages` into `parts`."""
    automatic: ReadMode
    """What `auto` would make of it."""
    costs: dict[ReadMode, ReadingCost]


def forecast(task: ModelTask, prompt: Prompt, sampling: Sampling) -> dict[str, ReadingForecast]:
    """For each document of the last message, by its path. It waits, so only a task calls it."""
    sizer = DocumentSizer(task, prompt, sampling)
    documents = present(with_readable_pages(prompt.messages[-1], sizer).documents)
    whole, forecasts = whole_names(documents, sizer), {}
    for each in documents:
        alone: ReadMode = "whole" if sizer.whole(each) <= sizer.room_for_whole else "passages"
        mode: ReadMode = "whole" if each.name in whole else "passages"
        mode, automatic = (mode, mode) if each.read == "auto" else (each.read, alone)
        forecasts[each.path] = ReadingForecast(each, mode, automatic, _costs(task, sizer, each))
    return forecasts


def _costs(
    task: ModelTask, sizer: DocumentSizer, document: DocumentPart
) -> dict[ReadMode, ReadingCost]:
    info, speed, tokens = task.info, task.model.speed, sizer.whole(document)
    found = max(0, min(tokens, passage_budget(info, sizer.room, tokens).usual))
    fits = tokens < sizer.context - sizer.question
    costs: dict[ReadMode, ReadingCost] = {
        "whole": ReadingCost(tokens, speed.seconds(info, tokens), fits),
        "passages": ReadingCost(found, speed.seconds(info, found), found > 0),
    }
    try:
        sizes = NoteSizes.of(info, sizer.context)
    except TermchatError:
        return costs | {"parts": ReadingCost(tokens, None, fits=False)}
    parts = math.ceil(tokens / sizes.part)
    each = speed.seconds(info, tokens // parts + sizes.note, sizes.note)
    return costs | {"parts": ReadingCost(tokens, each and each * parts, parts=parts)}
