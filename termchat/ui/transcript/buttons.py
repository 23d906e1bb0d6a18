"""The buttons for a message's actions."""

from dataclasses import dataclass

from termchat.core.message import Message
from termchat.core.text import counted
from termchat.ui.markdown.rows import Column, Row, Span, width_of, wrap

_ACTIONS = {
    "assistant": ("copy", "retry", "edit", "inspect"),
    "user": ("copy", "retry", "edit"),
}
_GAP = Span("  ")


@dataclass(frozen=True)
class MessageButton:
    """What a click on one of a message's actions asks for."""

    action_id: str
    message_id: int


def buttons(message: Message, room: int) -> list[Span]:
    """Return as many of a message's buttons as fit, each after a gap."""
    spans: list[Span] = []
    for action in _ACTIONS.get(message.role, ()):
        button = [_GAP, Span(action, "accent", MessageButton(action, message.id))]
        if width_of([*spans, *button]) > room:
            break
        spans += button
    return spans


def change_rows(reply: Message, column: Column) -> list[Row]:
    """Say how many files a reply has changed, with the ways to see that and to take it back."""
    if not reply.files_changed:
        return []
    spans = [Span(f"{counted(reply.files_changed, 'file')} changed ")]
    for action in ("changes", "revert"):
        spans += [_GAP, Span(action, "accent", MessageButton(action, reply.id))]
    return [column.decoration(*row.spans) for row in wrap(spans, column)]


def with_buttons(footer: list[Row], reply: Message, column: Column) -> tuple[list[Row], Row]:
    """Return a reply's footer and the gap below it, with the buttons at the right of either.

    They take no row of their own, so that nothing moves as the cursor does.
    """
    spans = buttons(reply, column.width)
    room = column.width - width_of(spans)
    if footer and (used := width_of(footer[-1].lead)) <= room:
        last = column.decoration(*footer[-1].lead, Span(" " * (room - used)), *spans)
        return [*footer[:-1], last], Row()
    return footer, Row((Span(" " * room), *spans))
