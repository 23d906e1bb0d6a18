"""Lays out one message as rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from termchat.core.message import Attachment, Message
from termchat.core.text import one_line
from termchat.ui.markdown.blocks import CodeBlock, code_blocks
from termchat.ui.markdown.code import has_code_buttons
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of, wrap
from termchat.ui.transcript.attachments import Locate, Thumbnail, attachment_rows
from termchat.ui.transcript.buttons import MessageButton, buttons, change_rows, with_buttons
from termchat.ui.transcript.calls import RoundView, call_rows
from termchat.ui.transcript.context_notes import context_rows, summary_rows
from termchat.ui.transcript.labels import footer, speaker, thinking_label
from termchat.ui.transcript.pastes import rows_with_pastes

_CONTEXT_LABEL = " The model sees the conversation from here "
_HEADER_MIN_WIDTH = 22
_LIVE_THINKING_ROWS = 3
_LONGEST_ERROR = 2000
_THINKING_BAR = Span("│ ", "border")


@dataclass(frozen=True)
class SwitchBranch:
    """What a click on a message's branch arrow asks for."""

    message_id: int
    delta: int


@dataclass(frozen=True)
class ToggleFold:
    """What a click on a reply's thinking, or on a folded paste, asks for."""

    message_id: int


class ViewOptions(NamedTuple):
    """All that a message's rows depend on, besides the message."""

    width: int
    branch: tuple[int, int] | None = None
    streaming: bool = False
    unfolded: bool = False
    starts_context: bool = False
    as_source: bool = False
    """Whether the message is shown as it was written, without parsing it as Markdown."""
    with_buttons: bool = False
    round: RoundView = RoundView()


class MessageView:
    """Lays out one message as rows, and keeps them until it or its options change."""

    def __init__(
        self, locate: Locate, request_thumbnail: Callable[["MessageView", Attachment], None]
    ) -> None:
        self.rows: list[Row] = []
        self.own_rows = range(0)
        """The rows that are neither the rule above the message nor the gap below it."""
        self._locate = locate
        self._request_thumbnail = request_thumbnail
        self._thumbnails: dict[Attachment, Thumbnail | None] = {}
        self._message: Message | None = None
        self._options: ViewOptions | None = None
        self._answer: Renderer | PlainRenderer = PlainRenderer(Column(0))
        self._thinking: Renderer | PlainRenderer = self._answer

    def update(self, message: Message, options: ViewOptions) -> None:
        if message is self._message and options == self._options:
            return
        column = Column(options.width)
        before = self._options
        if not before or (before.width, before.as_source) != (options.width, options.as_source):
            renderer = PlainRenderer if options.as_source or message.role == "user" else Renderer
            self._answer = renderer(column)
            self._thinking = renderer(Column(options.width, style="muted").indented(_THINKING_BAR))
        self._message, self._options = message, options
        above = [_context_rule(column), column.decoration()] if options.starts_context else []
        marked = options.branch or options.as_source or message.pinned
        self.rows = [
            *above,
            *([_header(message, options, column)] if options.round.first or marked else []),
            *self._attachments(message.attachments, column),
            *self._body(message, options, column),
            *call_rows(
                message.id, options.round, column, self._attachments, live=options.streaming
            ),
            *context_rows(message, column),
            *_footer_rows(message, options, column),
            *summary_rows(message, column),
        ]
        self.own_rows = range(len(above), max(len(self.rows) - options.round.last, 1))

    def code_block(self, row: int) -> CodeBlock | None:
        """Return the code block whose buttons are on a row."""
        if message := self._message:
            for renderer, text in (self._answer, message.text), (self._thinking, message.thinking):
                edges = filter(has_code_buttons, renderer.render(text))
                for edge, block in zip(edges, code_blocks(text), strict=False):
                    if edge is self.rows[row]:
                        return block
        return None

    def set_thumbnail(self, file: Attachment, thumbnail: Thumbnail) -> None:
        self._thumbnails[file] = thumbnail
        self._message = None

    def _attachments(self, files: Sequence[Attachment], column: Column) -> list[Row]:
        return attachment_rows(files, column, self._locate, self._thumbnail)

    def _thumbnail(self, file: Attachment) -> Thumbnail | None:
        if file not in self._thumbnails:
            self._thumbnails[file] = None
            self._request_thumbnail(self, file)
        return self._thumbnails[file]

    def _body(self, message: Message, options: ViewOptions, column: Column) -> list[Row]:
        if message.role == "user":
            text = message.text.rstrip().lstrip("\r\n")
            gap = [column.decoration()] if message.attachments else []
            if message.pasted and not options.as_source:
                toggle = ToggleFold(message.id)
                return gap + rows_with_pastes(message, column, toggle, unfolded=options.unfolded)
            return gap + self._answer.render(text) if text else []
        answer = self._answer.render(message.text)
        awaited = options.streaming and not (answer or message.tool_calls)
        rows = self._thinking_rows(message, options, column, live=awaited) + answer
        return [column.decoration(Span("…", "muted"))] if awaited and not rows else rows

    def _thinking_rows(
        self, message: Message, options: ViewOptions, column: Column, *, live: bool
    ) -> list[Row]:
        if not message.thinking.strip():
            return []
        label = f"{'▾' if options.unfolded else '▸'} {thinking_label(message, live=live)}"
        line = column.decoration(Span(label, "muted", ToggleFold(message.id)))
        if options.unfolded:
            gap = [Row()] if message.text.strip() else []
            return [line, *self._thinking.render(message.thinking), *gap]
        if live:
            return [line, *self._thinking.render(message.thinking)[-_LIVE_THINKING_ROWS:]]
        return [line]


def _footer_rows(message: Message, options: ViewOptions, column: Column) -> list[Row]:
    """Return the gap below a message, after the error and the footer of a finished reply."""
    if not options.round.last:
        return []
    if message.role == "user" or options.streaming:
        return [Row()]
    error = Span(one_line(message.error or "", _LONGEST_ERROR), "error")
    spans = footer(message, options.round.earlier_tokens)
    rows, gap = [column.decoration(*row.spans) for row in wrap(spans, column) if spans], Row()
    if options.with_buttons:
        rows, gap = with_buttons(rows, message, column)
    errors = wrap([error], column) if error.text else []
    return [*errors, *change_rows(message, column), *rows, gap]


def _header(message: Message, options: ViewOptions, column: Column) -> Row:
    controls = []
    if options.with_buttons and message.role == "user":
        controls += buttons(message, column.width - _HEADER_MIN_WIDTH)
    if message.pinned:
        controls += [Span("  pinned ×", "accent", MessageButton("pin_message", message.id))]
    if options.as_source:
        controls += [Span("  source ×", "warning", MessageButton("source", message.id))]
    if options.branch:
        position, count = options.branch
        controls += [
            Span(" ‹ ", "accent" if position > 1 else "muted", SwitchBranch(message.id, -1)),
            Span(f"{position}/{count}", "muted"),
            Span(" ›", "accent" if position < count else "muted", SwitchBranch(message.id, 1)),
        ]
    room = column.width - width_of(controls)
    name = Span(shorten(speaker(message), room), f"bold {message.role}")
    return column.decoration(name, Span(" " * (room - width_of([name]))), *controls)


def _context_rule(column: Column) -> Row:
    label = Span(shorten(_CONTEXT_LABEL, column.width), "muted")
    spare = column.width - width_of([label])
    left, right = "─" * (spare // 2), "─" * (spare - spare // 2)
    return column.decoration(Span(left, "border"), label, Span(right, "border"))
