"""Extracts a PowerPoint presentation, slide by slide."""

import io
from collections.abc import Iterator
from typing import Any

from pptx.package import Package

from termchat.media.formats.drawings import choose_alternatives, graphics, parse_xml, text_of
from termchat.media.formats.markers import Markers
from termchat.media.formats.result import Piece, paragraphs, table


def extract_slides(data: bytes, markers: Markers) -> list[Piece]:
    # `pptx.Presentation` would refuse a slide show or a template.
    deck: Any = Package.open(io.BytesIO(data)).main_document_part
    slides = enumerate(deck.presentation.slides, 1)
    return [Piece(f"slide {n}", _slide(n, slide, markers)) for n, slide in slides]


def _slide(number: int, slide: Any, markers: Markers) -> str:
    choose_alternatives(slide.element)
    title = slide.shapes.title
    heading = " ".join(text_of(title.element).split()) if title is not None else ""
    frame = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    notes = f"Speaker notes: {frame.text}" if frame is not None and frame.text.strip() else ""
    shapes = [shape for shape in slide.shapes if shape != title]
    body = paragraphs(*_texts(shapes, slide.part, markers), notes, *_comments(slide.part))
    text = paragraphs(f"## Slide {number}: {heading}".removesuffix(": "), body)
    return text.replace("\v", "\n") if heading or body else ""


def _texts(shapes: Any, part: Any, markers: Markers) -> Iterator[str]:
    def related(key: str) -> bytes:
        link = part.rels.get(key)
        return link.target_part.blob if link and not link.is_external else b""

    for shape in sorted(shapes, key=_position):
        if hasattr(shape, "shapes"):
            yield from _texts(shape.shapes, part, markers)
        elif rows := shape.element.findall(".//{*}tr"):
            yield table(map(text_of, row.iterfind("{*}tc")) for row in rows)
        elif str(shape.element.tag).endswith("}contentPart"):
            yield markers.gap("ink drawing")
        else:
            yield text_of(shape.element.find("{*}txBody"))
            yield from graphics(shape.element, related, markers)


def _position(shape: Any) -> tuple[int, int]:
    return getattr(shape, "top", 0) or 0, getattr(shape, "left", 0) or 0


def _comments(part: Any) -> Iterator[str]:
    """Yield comments of the old kind, and those of the threaded kind with their replies."""
    for link in part.rels.values():
        if link.reltype.endswith("/comments") and not link.is_external:
            for body in parse_xml(link.target_part.blob).iter("{*}text", "{*}txBody"):
                yield f"Comment: {text_of(body) or body.text or ''}"
