"""Lays out a message's text and files in the order that the model gets them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from termchat.core.message import (
    Attachment,
    DocumentPart,
    ImagePart,
    Message,
    PicturePart,
    what_changed,
)
from termchat.core.passages import ReadingPart
from termchat.core.text import one_line
from termchat.media.files import is_file
from termchat.media.formats.markers import MARKER
from termchat.media.sections import files_of

_TAG = re.compile(r"(\[img-[0-9]+\])")
_INTRODUCTIONS = {
    "whole": "From {}:",
    "passages": "Passages from {}, found for the question below. The rest is not shown.",
    "query": "This result was computed from all rows of {}.",
    "parts": "Notes taken while reading all of {}, part by part.",
}
_NOTHING_FITS = "A search of {} found nothing on the message below."
_CHANGED = "Since the messages above, these files are different: {}. Go by what they say now."


def lay_out(message: Message, *, vision: bool = True) -> list[str | ImagePart]:
    """Order a message: images that the text does not place, documents, passages, then the text.

    Without `vision`, an image is there by its name alone, and a picture by its marker.
    """
    images = [image for image in message.images if not isinstance(image, PicturePart)]
    pictures = [image for image in message.images if isinstance(image, PicturePart) and vision]
    tagged = {f"[img-{number}]": image for number, image in enumerate(images)}
    pieces = _TAG.split(message.text) if tagged else [message.text]
    placed = set(pieces)
    parts = [_image(image, "\n\n") for tag, image in tagged.items() if tag not in placed]
    blocks = [(document.name, _document(document)) for document in message.documents]
    if message.role == "user":  # a reply only keeps the record of what its question was given
        if message.refreshed:
            blocks.insert(0, ("", _CHANGED.format(what_changed(message.refreshed))))
        blocks += _passages([each for each in message.readings if each.mode != "folder"])
        blocks += [("", fenced(f"The file {p.label} now holds", p.text)) for p in message.previews]
    parts += _illustrated(blocks, pictures)
    if parts and not message.text and isinstance(parts[-1], str):
        parts[-1] = parts[-1].removesuffix("\n\n")
    parts += [_image(tagged[piece]) if piece in tagged else piece for piece in pieces if piece]
    return _joined([p if vision or isinstance(p, str) else f"[image: {p.name}]\n" for p in parts])


def is_missing(file: Attachment) -> bool:
    return not (is_file(file.source) if isinstance(file.source, Path) else file.source)


def _missing_note(file: Attachment) -> str:
    return f"[The attached {file.kind} {one_line(file.name)} is missing.]"


def _image(file: ImagePart, gap: str = "") -> str | ImagePart:
    return _missing_note(file) + gap if is_missing(file) else file


def _document(file: DocumentPart) -> str:
    if is_missing(file):
        return _missing_note(file)
    return "\n\n".join(
        fenced(one_line(label), "\n\n".join(each.text for each in sections).removesuffix("\n"))
        for label, sections in files_of(file)
    )


def _illustrated(
    blocks: Sequence[tuple[str, str]], pictures: Sequence[PicturePart]
) -> list[str | ImagePart]:
    """Put each picture at its marker in the text of its document, or else after all the text."""
    left = {(picture.name, picture.label): picture for picture in pictures}
    parts: list[str | ImagePart] = []
    for name, text in blocks:
        start = 0
        for marker in MARKER.finditer(text) if left else ():
            if picture := left.pop((name, marker[1]), None):
                parts += [text[start : marker.start()], picture, f"[{marker[1]}"]
                start = marker.end() - 1
        parts.append(text[start:] + "\n\n")
    for (name, label), picture in left.items():
        parts += [f"{one_line(name)}, {label}:\n", picture, "\n\n"]
    return parts


def _passages(readings: Sequence[ReadingPart]) -> Iterator[tuple[str, str]]:
    """Yield each block of text, after the name of the file that it is from."""
    number = 0
    for reading in readings:
        if reading.found_nothing:
            yield "", _NOTHING_FITS.format(reading.names)
        if reading.passages:
            yield "", _INTRODUCTIONS[reading.mode].format(reading.names)
        for passage in reading.passages:
            number += 1
            yield passage.name, fenced(f"[{number}] {passage.label}", passage.text)
    if [reading.mode for reading in readings] == ["query"]:  # or a small model reviews the SQL
        yield "", "Use the result above to answer this question:"


def fenced(label: str, text: str) -> str:
    """Put text in a fence longer than any inside it, so that it cannot end its own block."""
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{label}:\n{fence}\n{text}\n{fence}"


def _joined(parts: list[str | ImagePart]) -> list[str | ImagePart]:
    joined: list[str | ImagePart] = []
    for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
        items = list(run)
        joined += ["".join(map(str, items))] if is_text else items
    return joined
