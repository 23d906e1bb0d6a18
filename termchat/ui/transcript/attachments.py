"""A message's attachments as rows: images as tiles, documents as chips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import counted, one_line
from termchat.ui.halfblocks import thumbnail
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of

Locate = Callable[[Attachment], Attachment | None]
Thumbnail = list[list[Span]]

_TILE_WIDTH = 24
_TILE_HEIGHT = 6
_GAP = 2


@dataclass(frozen=True)
class OpenImage:
    file: Attachment


def load_picture(file: Attachment) -> Thumbnail:
    """Slow for a large photo, so not for the UI thread."""
    try:
        lines = thumbnail(file, _TILE_WIDTH, _TILE_HEIGHT)
    except TermchatError:
        return _card("cannot be read", "warning", OpenImage(file))
    return [[Span(cell.text, str(cell.style), OpenImage(file)) for cell in line] for line in lines]


def attachment_rows(
    attachments: Sequence[Attachment],
    column: Column,
    locate: Locate,
    picture_of: Callable[[Attachment], Thumbnail | None],
) -> list[Row]:
    """Takes the same rows before the pictures are loaded, so that nothing moves when they are."""
    images = [attachment for attachment in attachments if attachment.kind == "image"]
    tiles = [_tile(n, image, locate(image), picture_of) for n, image in enumerate(images)]
    abreast = max((column.width + _GAP) // (_TILE_WIDTH + _GAP), 1)
    rows = []
    for first in range(0, len(tiles), abreast):
        for lines in zip(*tiles[first : first + abreast], strict=True):
            spans = []
            for line in lines:
                spans += [*line, Span(" " * (_TILE_WIDTH + _GAP - width_of(line)))]
            rows.append(column.decoration(*spans[:-1]))
    documents = [attachment for attachment in attachments if isinstance(attachment, DocumentPart)]
    return rows + [_chip(document, locate(document), column) for document in documents]


def _tile(
    number: int,
    image: Attachment,
    file: Attachment | None,
    picture_of: Callable[[Attachment], Thumbnail | None],
) -> list[list[Span]]:
    action = OpenImage(file) if file else None
    picture = (
        picture_of(file) or _card("", "muted", action) if file else _card("missing", "warning")
    )
    tag = f"[img-{number}] "
    name = shorten(one_line(image.name), _TILE_WIDTH - len(tag))
    above: Thumbnail = [[]] * (_TILE_HEIGHT - len(picture))
    return [*above, *picture, [Span(tag, "accent", action), Span(name, "muted", action)]]


def _card(label: str, colour: str, action: OpenImage | None = None) -> Thumbnail:
    texts = [label if y == (_TILE_HEIGHT - 1) // 2 else "" for y in range(_TILE_HEIGHT)]
    return [[Span(text.center(_TILE_WIDTH), f"{colour} on surface", action)] for text in texts]


def _chip(document: DocumentPart, file: Attachment | None, column: Column) -> Row:
    note = "" if file else " missing"
    if file and document.encoding:
        note = f" read as {one_line(document.encoding, 12)}"
    facts = f" {counted(document.files, 'file')}" if file and document.files else ""
    facts += f" · {document.left_out:,} left out" if file and document.left_out else ""
    name = shorten(one_line(document.label), column.width - 4 - len(note + facts))
    action = OpenImage(file) if file else None
    return column.decoration(
        Span(" ≡ ", "accent on surface", action),
        Span(f"{name} ", "on surface", action),
        Span(facts, "muted", action),
        Span(note, "warning"),
    )
