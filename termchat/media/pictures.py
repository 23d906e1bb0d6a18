"""Finds the pictures of a document by their markers, and loads them for a vision model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, PicturePart, Range
from termchat.core.passages import Passage
from termchat.media.extraction import Extractor
from termchat.media.files import content
from termchat.media.formats.markers import MARKER, is_picture
from termchat.media.sections import sections_of
from termchat.media.signatures import reader_for

_NEAR = 2000
"""The most characters between a passage and a picture that goes with it: about a page."""
_CHECK_PIXELS = 64 * 64


def pictures_near(document: DocumentPart, passages: Sequence[Passage]) -> list[str]:
    """List the labels of the pictures near some passages, those within the best passage first."""
    text, nearness = _text(document), dict[str, tuple[int, int]]()
    for rank, passage in enumerate(passages):
        if passage.name == document.name and (start := text.find(passage.text)) >= 0:
            end = start + len(passage.text)
            for label, at in _pictures(text, max(0, start - _NEAR), end + _NEAR):
                distance = (max(start - at, at - end, 0), rank)
                nearness[label] = min(nearness.get(label, distance), distance)
    return sorted(nearness, key=nearness.__getitem__)


def all_pictures(document: DocumentPart) -> list[str]:
    text = _text(document)
    return [label for label, _ in _pictures(text, 0, len(text))]


def _text(document: DocumentPart) -> str:
    """A folder keeps only the text of its files, so it has no pictures to give."""
    sections = () if document.files else sections_of(document)
    return "\n\n".join(section.text for section in sections)


def _pictures(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    markers = MARKER.finditer(text, start, end)
    return ((found[1], found.start()) for found in markers if is_picture(found[1]))


def load_pictures(
    places: Sequence[Passage], documents: Iterable[DocumentPart]
) -> list[PicturePart]:
    """Load the pictures at some places. One that is damaged or gone is left out."""
    named = {document.name: document for document in documents}
    loaded: dict[tuple[str, str], PicturePart] = {}
    for name in named.keys() & {place.name for place in places}:
        labels = tuple(place.where for place in places if place.name == name)
        loaded |= {(name, each.label): each for each in _load(named[name], labels)}
    return [loaded[key] for place in places if (key := (place.name, place.where)) in loaded]


@lru_cache(maxsize=64)
def _load(document: DocumentPart, labels: tuple[str, ...]) -> tuple[PicturePart, ...]:
    from termchat.media.images import load_image

    loaded: dict[str, bytes] = {}
    with suppress(TermchatError), closing(Extractor()) as extractor:
        data = content(document)
        kind, parts = reader_for(data, document.name) or "pdf", list[Range | None]([None])
        if kind == "pdf":  # a label ends in its page, which saves reading the others
            parts = [Range.parse(label.split()[-1]) for label in labels]
        for part in parts:
            loaded |= extractor.extract(kind, data, document.name, part, labels).pictures
    pictures = []
    for label in filter(loaded.__contains__, labels):
        picture = PicturePart(document.name, loaded[label], label=label)
        with suppress(TermchatError):
            load_image(picture, _CHECK_PIXELS)
            pictures.append(picture)
    return tuple(pictures)
