"""Chooses the pictures from inside documents that a vision model is shown with a question."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest

from termchat.core.message import DocumentPart, Message, PicturePart
from termchat.core.passages import Passage, ReadingPart
from termchat.core.prompt import Prompt
from termchat.media.pictures import all_pictures, load_pictures, pictures_near
from termchat.retrieval.ranking import passages_of
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.runtime.documents.whole import present
from termchat.runtime.events import OnProgress
from termchat.runtime.search.searcher import Searcher
from termchat.runtime.tasks import in_thread

MOST_PICTURES = 4
_BEST_HITS = 3


async def choose_pictures(
    prompt: Prompt,
    seen: Sequence[Message],
    readings: Sequence[ReadingPart],
    sizer: DocumentSizer,
    room: int,
    searcher: Searcher,
    on_progress: OnProgress,
) -> list[PicturePart]:
    """Load those that matter most and fit in `room` tokens, but for any in the `seen` messages."""
    documents = [each for each in present(prompt.attached) if each.pictures]
    in_view = {(p.name, p.label) for m in seen for p in m.images if isinstance(p, PicturePart)}
    wanted = []
    for document in reversed(documents):
        labels = await _by_relevance(document, prompt, readings, searcher, on_progress)
        wanted.append([(document.name, label) for label in labels])
    in_turn = [each for rank in zip_longest(*wanted) for each in rank if each][:MOST_PICTURES]
    places = [Passage(name, at, "") for name, at in in_turn if (name, at) not in in_view]
    chosen = []
    for picture in await in_thread(load_pictures, places, documents):
        if (room := room - await sizer.file(picture)) >= 0:
            chosen.append(picture)
    return chosen


def with_pictures(
    readings: Sequence[ReadingPart], pictures: Iterable[PicturePart]
) -> list[ReadingPart]:
    """Record each picture with the reading of its document, which may be whole from before."""
    records = list(readings)
    for picture in pictures:
        if not any(picture.name in each.documents for each in records):
            records.append(ReadingPart("whole", (picture.name,)))
        at = next(n for n, each in enumerate(records) if picture.name in each.documents)
        place = Passage(picture.name, picture.label, "")
        records[at] = replace(records[at], pictures=(*records[at].pictures, place))
    return records


async def _by_relevance(
    document: DocumentPart,
    prompt: Prompt,
    readings: Sequence[ReadingPart],
    searcher: Searcher,
    on_progress: OnProgress,
) -> list[str]:
    """List the pictures near the passages given. If all is read, a search says which come first."""
    reading = next((each for each in readings if document.id in each.ids), None)
    if reading and reading.mode == "passages":
        return await in_thread(pictures_near, document, reading.sources)
    every = await in_thread(all_pictures, document) if reading else []
    if 0 < len(every) <= MOST_PICTURES:
        return every
    found = await searcher.search([document], prompt.messages[-1].text, "", on_progress)
    best = await in_thread(passages_of, found.corpus, found.hits[:_BEST_HITS])
    return list(dict.fromkeys(await in_thread(pictures_near, document, best) + every))
