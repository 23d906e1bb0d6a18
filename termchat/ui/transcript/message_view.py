"""One message as rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from termchat.core.message import Attachment, Message
from termchat.core.text import counted, one_line
from termchat.ui.markdown.plain import PlainRenderer
from termchat.ui.markdown.renderer import Renderer
from termchat.ui.markdown.rows import Column, Row, Span, shorten, width_of, wrap
from termchat.ui.transcript.attachments import Locate, Thumbnail, attachment_rows
from termchat.ui.transcript.labels import footer, speaker

_CONTEXT_LABEL = " The model sees the conversation from here "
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
    """What a click on a reply's thinking asks for."""

    message_id: int


class ViewOptions(NamedTuple):
    """All that a message's rows depend on, besides the message."""

    width: int
    branch: tuple[int, int] | None
    streaming: bool
    unfolded: bool
    starts_context: bool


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
        self._answer = self._thinking = Renderer(Column(0))

    def update(self, message: Message, options: ViewOptions) -> None:
        if message is self._message and options == self._options:
            return
        column = Column(options.width)
        if self._options is None or options.width != self._options.width:
            self._answer = Renderer(column)
            self._thinking = Renderer(Column(options.width, style="muted").indented(_THINKING_BAR))
        self._message, self._options = message, options
        above = [_context_rule(column), column.decoration()] if options.starts_context else []
        self.rows = [
            *above,
            _header(message, options.branch, column),
            *attachment_rows(message.attachments, column, self._locate, self._picture),
            *self._body(message, options, column),
            Row(),
        ]
        self.own_rows = range(len(above), len(self.rows) - 1)

    def set_picture(self, file: Attachment, picture: Thumbnail) -> None:
        self._pictures[file] = picture
        self._message = None

    def _picture(self, file: Attachment) -> Thumbnail | None:
        if file not in self._pictures:
            self._pictures[file] = None
            self._request_picture(self, file)
        return self._pictures[file]

    def _body(self, message: Message, options: ViewOptions, column: Column) -> list[Row]:
        if message.role == "user":
            text = message.text.rstrip().lstrip("\r\n")
            gap = [column.decoration()] if message.attachments else []
            return gap + PlainRenderer(column).render(text) if text else []
        answer = self._answer.render(message.text)
        rows = (
            self._thoughts(message, options, column, live=options.streaming and not answer) + answer
        )
        if options.streaming:
            return rows or [column.decoration(Span("…", "muted"))]
        if spans := footer(message):
            rows += [column.decoration(*row.spans) for row in wrap(spans, column)]
        if message.error:
            rows += wrap([Span(one_line(message.error, _LONGEST_ERROR), "error")], column)
        return rows

    def _thoughts(
        self, message: Message, options: ViewOptions, column: Column, *, live: bool
    ) -> list[Row]:
        if not message.thinking.strip():
            return []
        words = "" if live else counted(len(message.thinking.split()), "word")
        label = (
            f"{'▾' if options.unfolded else '▸'} {'Thinking…' if live else f'Thought for {words}'}"
        )
        line = column.decoration(Span(label, "muted", ToggleThinking(message.id)))
        if options.unfolded:
            gap = [Row()] if message.text.strip() else []
            return [line, *self._thinking.render(message.thinking), *gap]
        if live:
            return [line, *self._thinking.render(message.thinking)[-_LIVE_THINKING_ROWS:]]
        return [line]


def _header(message: Message, branch: tuple[int, int] | None, column: Column) -> Row:
    switch = []
    if branch:
        position, count = branch
        switch = [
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
