"""Extracts a PowerPoint presentation, slide by slide."""

import io
from collections.abc import Iterator
from typing import Any

import pptx

from termchat.media.formats.result import Piece, paragraphs, table


def extract_slides(data: bytes) -> list[Piece]:
    slides = pptx.Presentation(io.BytesIO(data)).slides
    return [Piece(f"slide {n}", _slide(n, slide)) for n, slide in enumerate(slides, 1)]


def _slide(number: int, slide: Any) -> str:
    title = slide.shapes.title
    heading = " ".join(title.text.split()) if title is not None and title.has_text_frame else ""
    frame = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    notes = f"Speaker notes: {frame.text}" if frame is not None and frame.text.strip() else ""
    body = paragraphs(*_texts([shape for shape in slide.shapes if shape != title]), notes)
    text = paragraphs(f"## Slide {number}: {heading}".removesuffix(": "), body)
    return text.replace("\v", "\n") if heading or body else ""


def _texts(shapes: Any) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if shape.has_text_frame:
            yield "\n".join("  " * p.level + p.text for p in shape.text_frame.paragraphs)
        elif getattr(shape, "has_table", False):
            yield table((cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield _chart(shape.chart)
        elif hasattr(shape, "shapes"):
            yield from _texts(shape.shapes)


def _chart(chart: Any) -> str:
    try:
        rows = [
            ["Chart", *plot.categories] if series is None else [series.name, *series.values]
            for plot in chart.plots
            for series in (None, *plot.series)
        ]
    except (ValueError, NotImplementedError):  # python-pptx knows only the usual kinds
        return "[A chart, which is not shown.]"
    return table(("" if v is None else str(v).removesuffix(".0") for v in row) for row in rows)
