"""Lays out a turn's text and files in the order that the model gets them."""

import re
from itertools import groupby
from pathlib import Path

from termchat.core.prompt import File, Turn
from termchat.core.text import one_line
from termchat.media.documents import document_text
from termchat.media.reading import is_file

_TAG = re.compile(r"(\[img-[0-9]+\])")


def turn_parts(turn: Turn) -> list[str | File]:
    """Images that the text does not place, then documents, then the text. Files are images."""
    images = (file for file in turn.files if file.kind == "image")
    tagged = {f"[img-{number}]": image for number, image in enumerate(images)}
    pieces = _TAG.split(turn.text) if tagged else [turn.text]
    placed = set(pieces)
    parts = [_image(image, "\n\n") for tag, image in tagged.items() if tag not in placed]
    parts += [_document(file) + "\n\n" for file in turn.files if file.kind == "document"]
    if parts and not turn.text and isinstance(parts[-1], str):
        parts[-1] = parts[-1].removesuffix("\n\n")
    parts += [_image(tagged[piece]) if piece in tagged else piece for piece in pieces if piece]
    return _joined(parts)


def _is_missing(file: File) -> bool:
    return not (is_file(file.source) if isinstance(file.source, Path) else file.source)


def _note(file: File) -> str:
    return f"[The attached {file.kind} {one_line(file.name)} is missing.]"


def _image(file: File, gap: str = "") -> str | File:
    return _note(file) + gap if _is_missing(file) else file


def _document(file: File) -> str:
    if _is_missing(file):
        return _note(file)
    text = document_text(file).removesuffix("\n")
    # Longer than any fence inside, so that the document cannot end its own block.
    fence = "`" * (max(map(len, re.findall("```+", text)), default=2) + 1)
    return f"{one_line(file.name)}:\n{fence}\n{text}\n{fence}"


def _joined(parts: list[str | File]) -> list[str | File]:
    joined: list[str | File] = []
    for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
        items = list(run)
        joined += ["".join(map(str, items))] if is_text else items
    return joined
