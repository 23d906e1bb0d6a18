"""One message as rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from termchat.core.message import Attachment, Message
from termchat.core.text import one_line
from termchat.ui.actions import Action
from termchat.ui.markdown.blocks import CodeBlock, code_blocks
from termchat.ui.markdown.code import has_code_buttons
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of, wrap
from termchat.ui.transcript.attachments import Locate, Thumbnail, attachment_rows
from termchat.ui.transcript.buttons import MessageButton, buttons, with_buttons
from termchat.ui.transcript.calls import RoundView, call_rows
from termchat.ui.transcript.labels import footer, speaker, thought_for
from termchat.ui.transcript.pastes import rows_with_pastes
from termchat.ui.transcript.seen import seen_rows, summary_rows

_CONTEXT_LABEL = " The model sees the conversation from here "
_KEPT_FOR_THE_HEADER = 22
_LIVE_THINKING_ROWS = 3
_LONGEST_ERROR = 2000
_THINKING_BAR = Span("│ ", "border")


@dataclass(frozen=True)
class SwitchBranch:
    """What a click on a message's branch arrow asks for."""

    message_id: int
    delta: int


@dataclass(frozen=True)
class ToggleThinking:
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
    """Shown as it was written, with no Markdown read into it."""
    with_buttons: bool = False
    round: RoundView = RoundView()


class MessageView:
    """Lays out one message as rows, and keeps them until it or its options change."""

    def __init__(
        self, locate: Locate, request_picture: Callable[["MessageView", Attachment], None]
    ) -> None:
        self.rows: list[Row] = []
        self.own_rows = range(0)
        """Without the rule above the message and the gap below it."""
        self._locate = locate
        self._request_picture = request_picture
        self._pictures: dict[Attachment, Thumbnail | None] = {}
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
            kind = PlainRenderer if options.as_source or message.role == "user" else Renderer
            self._answer = kind(column)
            self._thinking = kind(Column(options.width, style="muted").indented(_THINKING_BAR))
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
            *seen_rows(message, column),
            *_ending(message, options, column),
            *summary_rows(message, column),
        ]
        self.own_rows = range(len(above), max(len(self.rows) - options.round.last, 1))

    def code_block(self, row: int) -> CodeBlock | None:
        """The block whose buttons are on a row."""
        if message := self._message:
            for renderer, text in (self._answer, message.text), (self._thinking, message.thinking):
                edges = filter(has_code_buttons, renderer.render(text))
                for edge, block in zip(edges, code_blocks(text), strict=False):
                    if edge is self.rows[row]:
                        return block
        return None

    def set_picture(self, file: Attachment, picture: Thumbnail) -> None:
        self._pictures[file] = picture
        self._message = None

    def _attachments(self, files: Sequence[Attachment], column: Column) -> list[Row]:
        return attachment_rows(files, column, self._locate, self._picture)

    def _picture(self, file: Attachment) -> Thumbnail | None:
        if file not in self._pictures:
            self._pictures[file] = None
            self._request_picture(self, file)
        return self._pictures[file]

    def _body(self, message: Message, options: ViewOptions, column: Column) -> list[Row]:
        if message.role == "user":
            text = message.text.rstrip().lstrip("\r\n")
            gap = [column.decoration()] if message.attachments else []
            if message.pasted and not options.as_source:
                toggle = ToggleThinking(message.id)
                return gap + rows_with_pastes(message, column, toggle, unfolded=options.unfolded)
            return gap + self._answer.render(text) if text else []
        answer = self._answer.render(message.text)
        awaited = options.streaming and not (answer or message.tool_calls)
        rows = self._thoughts(message, options, column, live=awaited) + answer
        return [column.decoration(Span("…", "muted"))] if awaited and not rows else rows

    def _thoughts(
        self, message: Message, options: ViewOptions, column: Column, *, live: bool
    ) -> list[Row]:
        if not message.thinking.strip():
            return []
        label = f"{'▾' if options.unfolded else '▸'} {thought_for(message, live=live)}"
        line = column.decoration(Span(label, "muted", ToggleThinking(message.id)))
        if options.unfolded:
            gap = [Row()] if message.text.strip() else []
            return [line, *self._thinking.render(message.thinking), *gap]
        if live:
            return [line, *self._thinking.render(message.thinking)[-_LIVE_THINKING_ROWS:]]
        return [line]


def _ending(message: Message, options: ViewOptions, column: Column) -> list[Row]:
    """A finished reply's error and footer, and the gap below every message."""
    if not options.round.last:
        return []
    if message.role == "user" or options.streaming:
        return [Row()]
    error = Span(one_line(message.error or "", _LONGEST_ERROR), "error")
    spans = footer(message, options.round.written)
    rows, gap = [column.decoration(*row.spans) for row in wrap(spans, column) if spans], Row()
    if options.with_buttons:
        rows, gap = with_buttons(rows, message, column)
    return [*(wrap([error], column) if error.text else []), *rows, gap]


def _header(message: Message, options: ViewOptions, column: Column) -> Row:
    switch = []
    if options.with_buttons and message.role == "user":
        switch += buttons(message, column.width - _KEPT_FOR_THE_HEADER)
    if message.pinned:
        switch += [Span("  pinned ×", "accent", MessageButton(Action.PIN_MESSAGE, message.id))]
    if options.as_source:
        switch += [Span("  source ×", "warning", MessageButton(Action.SOURCE, message.id))]
    if options.branch:
        position, count = options.branch
        switch += [
            Span(" ‹ ", "accent" if position > 1 else "muted", SwitchBranch(message.id, -1)),
            Span(f"{position}/{count}", "muted"),
            Span(" ›", "accent" if position < count else "muted", SwitchBranch(message.id, 1)),
        ]
    room = column.width - width_of(switch)
    name = Span(shorten(speaker(message), room), f"bold {message.role}")
    return column.decoration(name, Span(" " * (room - width_of([name]))), *switch)


def _context_rule(column: Column) -> Row:
    label = Span(shorten(_CONTEXT_LABEL, column.width), "muted")
    spare = column.width - width_of([label])
    left, right = "─" * (spare // 2), "─" * (spare - spare // 2)
    return column.decoration(Span(left, "border"), label, Span(right, "border"))
