"""Lays out a message's attachments: images as tiles, documents as chips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from termchat.core.errors import TermchatError
from termchat.core.message import Attachment, DocumentPart
from termchat.core.text import counted, one_line
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of
from termchat.ui.widgets.halfblocks import thumbnail

Locate = Callable[[Attachment], Attachment | None]
Thumbnail = list[list[Span]]

_TILE_WIDTH = 24
_TILE_HEIGHT = 6
_GAP = 2


@dataclass(frozen=True)
class OpenAttachment:
    """What a click on an image's tile or a document's chip asks for."""

    file: Attachment


def load_thumbnail(file: Attachment) -> Thumbnail:
    """Decode an image for its tile. A large photo is slow, so keep this off the UI thread."""
    action = OpenAttachment(file)
    try:
        lines = thumbnail(file, _TILE_WIDTH, _TILE_HEIGHT)
    except TermchatError:
        return _card("cannot be read", "warning", action)
    return [[Span(cell.text, str(cell.style), action) for cell in line] for line in lines]


def attachment_rows(
    attachments: Sequence[Attachment],
    column: Column,
    locate: Locate,
    thumbnail_of: Callable[[Attachment], Thumbnail | None],
) -> list[Row]:
    """Lay out attachments. A tile has its full size from the start, so loading it moves nothing."""
    images = [attachment for attachment in attachments if attachment.kind == "image"]
    tiles = [_tile(n, image, locate(image), thumbnail_of) for n, image in enumerate(images)]
    per_row = max((column.width + _GAP) // (_TILE_WIDTH + _GAP), 1)
    rows = []
    for first in range(0, len(tiles), per_row):
        for lines in zip(*tiles[first : first + per_row], strict=True):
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
    thumbnail_of: Callable[[Attachment], Thumbnail | None],
) -> list[list[Span]]:
    action = OpenAttachment(file) if file else None
    lines = (
        thumbnail_of(file) or _card("", "muted", action) if file else _card("missing", "warning")
    )
    tag = f"[img-{number}] "
    name = shorten(one_line(image.name), _TILE_WIDTH - len(tag))
    above: Thumbnail = [[]] * (_TILE_HEIGHT - len(lines))
    return [*above, *lines, [Span(tag, "accent", action), Span(name, "muted", action)]]


def _card(label: str, colour: str, action: OpenAttachment | None = None) -> Thumbnail:
    texts = [label if y == (_TILE_HEIGHT - 1) // 2 else "" for y in range(_TILE_HEIGHT)]
    return [[Span(text.center(_TILE_WIDTH), f"{colour} on surface", action)] for text in texts]


def _chip(document: DocumentPart, file: Attachment | None, column: Column) -> Row:
    note = "" if file else " missing"
    if file and document.encoding:
        note = f"{' some' * bool(document.files)} read as {one_line(document.encoding, 16)}"
    facts = f" {counted(document.files, 'file')}" if file and document.files else ""
    facts += f" {counted(document.pictures, 'picture')}" if file and document.pictures else ""
    facts += f" · {document.left_out:,} left out" if file and document.left_out else ""
    name = shorten(one_line(document.label), column.width - 4 - len(note + facts))
    action = OpenAttachment(file) if file else None
    return column.decoration(
        Span(" ≡ ", "accent on surface", action),
        Span(f"{name} ", "on surface", action),
        Span(facts, "muted", action),
        Span(note, "warning"),
    )
