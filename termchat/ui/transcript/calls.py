"""Lays out a reply's tool calls: one line each, which opens to its arguments and its result."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

from termchat.core.calls import PairedCall, arguments_of, shown_arguments
from termchat.core.diffs import diff
from termchat.core.message import Attachment, ToolCallPart
from termchat.core.text import counted, one_line, printable
from termchat.ui.markdown.rows import TAB_SIZE, Column, Row, Span, shorten, width_of, wrap

DIFF_STYLES = {"+": "success", "-": "error", "@": "muted"}
_LIVE_LINES = 5
_BAR = Span("│ ", "border")
_LONGEST_NAME = 24
_LONGEST_RESULT = 200_000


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
    earlier_tokens: int = 0
    """The number of tokens that the rounds before this one generated."""


def call_rows(
    message_id: int,
    view: RoundView,
    column: Column,
    attachment_rows: Callable[[Sequence[Attachment], Column], list[Row]],
    *,
    live: bool,
) -> list[Row]:
    """Lay out a round's calls. While `live`, one without its result is waiting or running."""
    rows = []
    for index, paired in enumerate(view.calls):
        unfolded = index in view.unfolded
        rows.append(_line(paired, ToggleCall(message_id, index), column, unfolded, live))
        if unfolded:
            inner = column.indented(_BAR)
            rows += argument_rows(shown_arguments(paired.call), inner)
            if paired.result and not (live and paired.error == "interrupted"):
                rows += _result_rows(paired.result.text, inner, failed=bool(paired.error))
                rows += attachment_rows(paired.result.attachments, inner)
        if live and paired.result and paired.error == "interrupted":
            rows += _output_rows(paired.result.text, column.indented(_BAR))
    return rows


def argument_rows(arguments: Sequence[tuple[str, str]], column: Column) -> list[Row]:
    """Lay out arguments in full, indented so that no line of a value can pose as an argument."""
    names = [spelt_out(name).replace("\n", "\\n") for name, _ in arguments]
    indent = max(map(cell_len, names), default=0) + 2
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
    """Escape each character that would not show, such as a zero-width space."""
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    return text.expandtabs(TAB_SIZE)


def _output_rows(text: str, column: Column) -> list[Row]:
    """Lay out the end of a running call's output, which follows the first line of its result."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")[1:]]
    shown = (printable(line).expandtabs(TAB_SIZE) for line in lines[-_LIVE_LINES:])
    return [column.decoration(Span(shorten(line, column.width), "muted")) for line in shown]


def _result_rows(text: str, column: Column, *, failed: bool) -> list[Row]:
    shown = printable(text[:_LONGEST_RESULT].rstrip()).expandtabs(TAB_SIZE)
    shown += "\n[The rest is in the session file.]" if len(text) > _LONGEST_RESULT else ""
    rows = wrap([Span(shown, "error" if failed else "")], column.indented(Span("  ")))
    return [rows[0]._replace(lead=(*column.lead, Span("→ ", "muted"))), *rows[1:]]


def _line(
    paired: PairedCall, action: ToggleCall, column: Column, unfolded: bool, live: bool
) -> Row:
    outcome = _outcome(paired, live)
    room = max(column.width - width_of(outcome) - 2, 0)
    name = Span(shorten(f"{'▾' if unfolded else '▸'} {one_line(paired.call.name)}", room), "accent")
    summary = "" if unfolded else _summary(paired.call)
    spans = [name, Span(shorten(summary, room - width_of([name])), "muted")]
    spans += [Span(" " * (column.width - width_of([*spans, *outcome]))), *outcome]
    return column.decoration(*(span._replace(action=action) for span in spans))


def _summary(call: ToolCallPart) -> str:
    match call.name, arguments_of(call):
        case "files.edit", {"path": str(path), "old": str(old), "new": str(new)}:
            marks = Counter(line[0] for line in diff(old, new).split("\n"))
            return f"  {one_line(path)}  +{marks['+']} −{marks['-']}"
        case "files.append", {"path": str(path), "text": str(text)}:
            return f"  {one_line(path)}  +{len(text.splitlines())}"
        case "files.write", {"path": str(path), "content": str(text)}:
            return f"  {one_line(path)}  {counted(len(text.splitlines()), 'line')}"
    return "".join(f"  {one_line(name)} {one_line(value)}" for name, value in shown_arguments(call))


def _outcome(paired: PairedCall, live: bool) -> list[Span]:
    result, error = paired.result and paired.result.tool_result, one_line(paired.error, 20)
    if live and (result is None or error == "interrupted"):
        return [Span("running…" if result else "waiting…", "muted")]
    spans = [Span("cut · ", "warning")] if result and result.cut else []
    if paired.result and paired.result.images:
        spans.append(Span(f"{counted(len(paired.result.images), 'image')} · ", "muted"))
    if error:
        return [*spans, Span(f"{error} ✗", "error" if error == "failed" else "warning")]
    seconds = f"{max(result.seconds, 0.1):.1f} s " if result and result.seconds else ""
    return [*spans, Span(seconds, "muted"), Span("✓", "success")]
