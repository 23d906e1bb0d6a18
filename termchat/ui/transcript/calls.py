"""A reply's tool calls as rows: one line each, which opens to its arguments and its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from termchat.core.calls import PairedCall, shown_arguments
from termchat.core.message import Attachment, ToolCallPart
from termchat.core.text import counted, one_line, printable
from termchat.ui.markdown.rows import TAB_SIZE, Column, Row, Span, shorten, width_of, wrap

_BAR = Span("│ ", "border")
_LONGEST_NAME = 24
_MOST_CHARACTERS = 200_000


@dataclass(frozen=True)
class ToggleCall:
    """What a click on a call's line asks for."""

    message_id: int
    index: int


class RoundView(NamedTuple):
    """A message's calls, and its place in a reply of several rounds, which shows as one."""

    calls: Sequence[PairedCall] = ()
    unfolded: frozenset[int] = frozenset()
    first: bool = True
    last: bool = True
    written: int = 0
    """The tokens of the rounds before it."""


def call_rows(
    message_id: int,
    view: RoundView,
    column: Column,
    pictures: Callable[[Sequence[Attachment], Column], list[Row]],
    *,
    live: bool,
) -> list[Row]:
    """While `live`, a call without its result is still to come, or is running."""
    rows = []
    for index, each in enumerate(view.calls):
        unfolded = index in view.unfolded
        rows.append(_line(each, ToggleCall(message_id, index), column, unfolded, live))
        if unfolded:
            inner = column.indented(_BAR)
            rows += argument_rows(shown_arguments(each.call), inner)
            if each.result and not (live and each.error == "interrupted"):
                rows += _result_rows(each.result.text, inner, failed=bool(each.error))
                rows += pictures(each.result.attachments, inner)
    return rows


def argument_rows(arguments: Sequence[tuple[str, str]], column: Column) -> list[Row]:
    """Whole, with each value indented so that no line of it can pose as another argument."""
    names = [spelt_out(name).replace("\n", "\\n") for name, _ in arguments]
    indent = max((width_of([Span(name)]) for name in names), default=0) + 2
    beside = indent <= min(_LONGEST_NAME, column.width // 3)
    values = column.indented(Span(" " * (indent if beside else 2)))
    rows: list[Row] = []
    for name, (_, value) in zip(names, arguments, strict=True):
        label = Span(name, "muted")
        first, *rest = wrap([Span(spelt_out(value))], values, words=False)
        if beside and values is not column:
            gap = Span(" " * (indent - width_of([label])))
            rows += [Row(column.lead, (label, gap, *first.spans)), *rest]
        else:
            rows += [*wrap([label], column, words=False), first, *rest]
    return rows


def spelt_out(text: str) -> str:
    """With an escape for each character that would not show, such as a zero-width space."""
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    return text.expandtabs(TAB_SIZE)


def _result_rows(text: str, column: Column, *, failed: bool) -> list[Row]:
    shown = printable(text[:_MOST_CHARACTERS].rstrip()).expandtabs(TAB_SIZE)
    shown += "\n[The rest is in the session file.]" if len(text) > _MOST_CHARACTERS else ""
    rows = wrap([Span(shown, "error" if failed else "")], column.indented(Span("  ")))
    return [rows[0]._replace(lead=(*column.lead, Span("→ ", "muted"))), *rows[1:]]


def _line(each: PairedCall, action: ToggleCall, column: Column, unfolded: bool, live: bool) -> Row:
    outcome = _outcome(each, live)
    room = max(column.width - width_of(outcome) - 2, 0)
    name = Span(shorten(f"{'▾' if unfolded else '▸'} {one_line(each.call.name)}", room), "accent")
    summary = "" if unfolded else _summary(each.call)
    spans = [name, Span(shorten(summary, room - width_of([name])), "muted")]
    spans += [Span(" " * (column.width - width_of([*spans, *outcome]))), *outcome]
    return column.decoration(*(span._replace(action=action) for span in spans))


def _summary(call: ToolCallPart) -> str:
    return "".join(f"  {one_line(name)} {one_line(value)}" for name, value in shown_arguments(call))


def _outcome(each: PairedCall, live: bool) -> list[Span]:
    result, error = each.result and each.result.tool_result, one_line(each.error, 20)
    if live and (result is None or error == "interrupted"):
        return [Span("running…" if result else "waiting…", "muted")]
    spans = [Span("cut · ", "warning")] if result and result.cut else []
    if each.result and each.result.images:
        spans.append(Span(f"{counted(len(each.result.images), 'image')} · ", "muted"))
    if error:
        return [*spans, Span(f"{error} ✗", "error" if error == "failed" else "warning")]
    seconds = f"{max(result.seconds, 0.1):.1f} s " if result and result.seconds else ""
    return [*spans, Span(seconds, "muted"), Span("✓", "success")]
