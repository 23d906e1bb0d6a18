"""Lays out code blocks, highlighted in the palette's code colours."""

import time
from enum import Enum
from functools import cache, lru_cache
from itertools import groupby, takewhile
from typing import TYPE_CHECKING

from termchat.core.text import one_line
from termchat.ui.markdown.rows import (
    TAB_SIZE,
    Column,
    Row,
    Span,
    shorten,
    split_spans,
    width_of,
    wrap,
)

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_FILL = "on surface"
_PADDING = Span("  ", _FILL)
_WRAPPED = Span("↪ ", f"muted {_FILL}")
_NARROWEST_LABEL = 8
# Lexers take quadratic time over some inputs. Past either limit, code is left in one colour.
_LONGEST_HIGHLIGHTED_LINE = 1000
_HIGHLIGHTING_CPU_S = 0.25
_MULTILINE = {'"""': '"""', "'''": "'''", "/*": "*/"}
_STYLES = {
    "Comment.Preproc": "code_keyword",
    "Comment.PreprocFile": "code_string",
    "Comment": "italic code_comment",
    "Generic.Deleted": "error",
    "Generic.Heading": "bold",
    "Generic.Inserted": "success",
    "Generic.Prompt": "code_comment",
    "Generic.Subheading": "code_comment",
    "Keyword.Constant": "code_number",
    "Keyword.Type": "code_type",
    "Keyword": "code_keyword",
    "Literal.Number": "code_number",
    "Literal.String": "code_string",
    "Name.Attribute": "code_type",
    "Name.Builtin": "code_type",
    "Name.Class": "code_type",
    "Name.Constant": "code_number",
    "Name.Decorator": "code_function",
    "Name.Exception": "code_type",
    "Name.Function": "code_function",
    "Name.Tag": "code_function",
    "Operator.Word": "code_keyword",
}


class CodeButton(Enum):
    """What a click on a code block's top row asks for."""

    COPY = "copy"
    SAVE = "save"


def top_edge(column: Column, info: str) -> Row:
    """Return the row above the code, with the words after the fence and the buttons."""
    buttons = [
        span
        for button in CodeButton
        for span in (_PADDING, Span(button.value, f"accent {_FILL}", button))
    ]
    room = column.width - width_of(buttons) - 1
    if room < _NARROWEST_LABEL:
        buttons, room = [], column.width - 1
    label = Span(shorten(f"  {one_line(info)}", room), f"muted {_FILL}")
    gap = Span(" " * (room - width_of([label])), _FILL)
    return column.decoration(label, gap, *buttons, Span(" ", _FILL))


def bottom_edge(column: Column) -> Row:
    return column.decoration(Span(" " * column.width, _FILL))


def has_code_buttons(row: Row) -> bool:
    return any(isinstance(span.action, CodeButton) for span in row.lead)


@lru_cache(16)
def closed_code_rows(code: str, language: str, column: Column) -> tuple[Row, ...]:
    """Lay out a finished block, which is highlighted as a whole."""
    return tuple(_rows(_highlight(code.expandtabs(TAB_SIZE), language), column))


def open_code_line(line: str, language: str, column: Column, inside: str) -> tuple[list[Row], str]:
    """Lay out one line of an unfinished block, at a cost that does not grow with the block.

    `inside` is the opener of the long string or comment that the line starts in. Return the rows,
    and the opener to pass with the next line.
    """
    start = f"{inside}\n" if inside else ""
    code = start + line.expandtabs(TAB_SIZE)
    for opener, closer in _MULTILINE.items():
        if code.count(opener) % 2 if opener == closer else code.rfind(opener) > code.rfind(closer):
            spans = _highlight(f"{code}\n{closer}", language)
            if spans[-1].style in (_STYLES["Comment"], _STYLES["Literal.String"]):
                break
    else:
        spans, opener = _highlight(code, language), ""
    [own] = split_spans(spans, [(len(start), len(code))])
    return _rows(list(own), column), opener


def _rows(spans: list[Span], column: Column) -> list[Row]:
    inner = column.indented(_PADDING)
    rows = wrap(spans, inner._replace(width=inner.width - 1), words=False, fill=_FILL)
    marked = column.indented(_WRAPPED).lead
    return [row if row.joint is None else row._replace(lead=marked) for row in rows]


def _highlight(code: str, language: str) -> list[Span]:
    lexer = lexer_for(language) if language else None
    if lexer is None or max(map(len, code.split("\n"))) > _LONGEST_HIGHLIGHTED_LINE:
        return [Span(code)]
    spans: list[Span] = []
    done = 0
    deadline = time.thread_time() + _HIGHLIGHTING_CPU_S
    tokens = lexer.get_tokens_unprocessed(code + "\n")
    in_time = takewhile(lambda _: time.thread_time() < deadline, tokens)
    for style, run in groupby(in_time, key=lambda token: _style(token[1])):
        # The text is cut from the code by length, since a few lexers drop or rewrite text.
        length = sum([len(text) for _, _, text in run])
        spans.append(Span(code[done : done + length], style))
        done += length
    return [span for span in (*spans, Span(code[done:])) if span.text]


@cache
def _style(kind: tuple[str, ...]) -> str:
    """Return the style of a Pygments token type, or of the nearest more general one."""
    return _STYLES.get(".".join(kind)) or _style(kind[:-1]) if kind else ""


@lru_cache(64)
def lexer_for(language: str) -> "Lexer | None":
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    # Asked for a name that it lacks, Pygments searches every installed package.
    known = any(language.lower() in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language, startinline=True) if known else None
