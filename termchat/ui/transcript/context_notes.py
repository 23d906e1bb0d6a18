"""Lays out the notes on what the model saw: a reply's sources, what it missed, and a summary."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.cells import cell_len

from termchat.core.message import Message, what_changed
from termchat.core.passages import Passage, ReadingPart, numbered_sources
from termchat.core.text import counted, one_line
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of
from termchat.ui.transcript.buttons import MessageButton

_BAR = Span("│ ", "accent")
_GAP = Span("  ")


@dataclass(frozen=True)
class OpenSource:
    """What a click on one of a reply's sources asks for."""

    message_id: int
    index: int


def context_rows(reply: Message, column: Column) -> list[Row]:
    """List what a reply was given and what it missed, by the record and not by its own claims."""
    rows = [row for each in reply.readings for row in _source_rows(reply, each, column)]
    if reply.refreshed:
        updated = shorten(f"↻ Updated: {what_changed(reply.refreshed)}", column.width)
        rows.insert(0, column.decoration(Span(updated, "muted")))
    if reply.dropped:
        missed = f"The model did not see {counted(reply.dropped, 'older message')}."
        offer = Span("/compact", "accent", MessageButton("compact", reply.id))
        rows += _flow([Span(missed, "warning"), offer], column)
    return rows


def summary_rows(message: Message, column: Column) -> list[Row]:
    """Lay out a summary, which follows the last message that it stands for."""
    if not message.summary:
        return []
    inner = Column(column.width, style="muted").indented(_BAR)
    heading = [
        Span("Summary, which the model reads in place of the messages above", "bold"),
        Span("edit", "accent", MessageButton("summary", message.id)),
        Span("undo", "accent", MessageButton("uncompact", message.id)),
    ]
    return [*_flow(heading, inner), *PlainRenderer(inner).render(message.summary), Row()]


def _source_rows(reply: Message, reading: ReadingPart, column: Column) -> list[Row]:
    """Put a reading on one line, with as many of its sources as fit and a count of the rest."""
    summary = f"≡ {reading.names}: {reading.extent}"
    if reading.found_nothing:
        return _flow([Span(summary, "warning")], column)
    sources = [
        Span(
            f"[{index + 1}] {_short_label(passage, reading)}", "accent", OpenSource(reply.id, index)
        )
        for index, (passage, owner) in enumerate(numbered_sources(reply.readings))
        if owner is reading
    ]
    if reading.query or [each.text for each in sources] == [f"[1] {reading.names}"]:
        return _flow([sources[0]._replace(text=summary)], column)
    for shown in range(min(len(sources), column.width), 0, -1):
        more = [rest._replace(text=f"+{len(sources) - shown}") for rest in sources[shown:][:1]]
        if len(rows := _flow([Span(summary, "muted"), *sources[:shown], *more], column)) == 1:
            return rows
    count = [first._replace(text=counted(len(sources), "source")) for first in sources[:1]]
    room = column.width - sum(width_of([_GAP, each]) for each in count)
    return _flow([Span(_shorten_middle(summary, max(room, 10)), "muted"), *count], column)


def _short_label(passage: Passage, reading: ReadingPart) -> str:
    """Name a source by its place in the one document, or else by as little as tells it apart."""
    if reading.documents == (passage.name,) and passage.where:
        return one_line(passage.where, 30)
    name = one_line(passage.name.rstrip("/").rpartition("/")[2], 30)
    shared = sum(each.name == passage.name for each in reading.sources) > 1
    return f"{name} {one_line(passage.where, 30)}".rstrip() if shared else name


def _flow(items: Iterable[Span], column: Column) -> list[Row]:
    """Put items side by side, with none broken over two rows."""
    lines: list[list[Span]] = []
    for item in items:
        item = item._replace(text=_shorten_middle(item.text, column.width))
        if lines and width_of([*lines[-1], _GAP, item]) <= column.width:
            lines[-1] += [_GAP, item]
        else:
            lines.append([item])
    return [column.decoration(*line) for line in lines]


def _shorten_middle(text: str, width: int) -> str:
    """Cut text in the middle, since a label ends in what matters: its place or its extent."""
    if cell_len(text) <= width:
        return text
    end = shorten(text[::-1], width * 2 // 3)[::-1]
    return shorten(text, width - cell_len(end) + 1)[:-1] + end
