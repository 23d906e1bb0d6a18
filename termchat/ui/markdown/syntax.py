"""The Markdown parser, set up to read what chat models write."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

DEEPEST = 20
"""Quotes may nest this deep, and lists half as deep. What lies further in is shown as typed."""

_OPENABLE = re.compile(r"https?://\S|mailto:\S", re.IGNORECASE)
_BREAK = re.compile(r"<br ?/?> *", re.IGNORECASE)
# A Python prompt, a comparison and a crontab's times are no quote, rule or list.
_NOT_A_BLOCK = re.compile(r">>> +[^\s>]|>=|(\* ){4}\*")
_MARKER = re.compile(r"(\d+[.)]|[-+*>]|#+)\s*")
_SHORTEST_UNDERLINE = 3


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from termchat.ui.markdown import emphasis, maths_syntax, table_syntax

    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST + 4})
    # A link reference would vanish from the reply, and change blocks that were already drawn.
    markdown.enable(["table", "strikethrough"]).disable("reference")
    # In a chat, a new line and its indent are meant: think of a poem, or of code with no fence.
    markdown.disable("newline")
    # A reply that writes `&lt;` is speaking of the entity, since it could have written `<`.
    markdown.disable("entity")
    # What leads nowhere that can be opened may be no link at all, like `handlers[0](event)`.
    markdown.validateLink = lambda url: bool(_OPENABLE.match(url))  # type: ignore[method-assign]
    blocks, inline = markdown.block.ruler, markdown.inline.ruler
    blocks.before("table", "as_typed", _as_typed)
    blocks.at("table", table_syntax.table, {"alt": ["paragraph"]})
    blocks.before("lheading", "maths", maths_syntax.formula_lines, {"alt": ["paragraph"]})
    blocks.at("lheading", _underlined_heading)
    inline.before("escape", "maths", maths_syntax.formula)
    inline.at("escape", emphasis.backslash)
    inline.at("emphasis", emphasis.emphasis)
    inline.before("autolink", "break", _break_in_cell)
    return markdown


def _as_typed(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    from markdown_it.rules_block import paragraph

    # At its own limit, markdown-it drops the rest of the text.
    too_deep = state.level >= DEEPEST
    first = state.bMarks[start] + state.tShift[start]
    is_text = _NOT_A_BLOCK.match(state.src, first) or _marks_nothing(state, start, end)
    as_typed = too_deep or (is_text and not state.is_code_block(start))
    return bool(as_typed) and paragraph(state, start, end, silent)


def _marks_nothing(state: "StateBlock", start: int, end: int) -> bool:
    """An answer such as `42.`, `+` or `#` is no empty list, quote or heading."""

    def text(line: int) -> str:
        return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]

    if not _MARKER.fullmatch(text(start)):
        return False
    below = start + 1
    if below >= end or state.isEmpty(below):
        return True
    return state.sCount[below] <= state.sCount[start] and not text(below).startswith(">")


def _underlined_heading(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """A lone `=` or `-` under a line is part of a sum, and underlines nothing."""
    from markdown_it.rules_block import lheading

    count, outer = len(state.tokens), state.parentType
    found = lheading(state, start, end, silent)
    state.parentType = outer
    underline = state.getLines(state.line - 1, state.line, 0, False) if found else ""
    if len(underline.strip()) >= _SHORTEST_UNDERLINE:
        return True
    del state.tokens[count:]
    state.line = start
    return False


def _break_in_cell(state: "StateInline", silent: bool) -> bool:
    match = state.env.get("in_table") and _BREAK.match(state.src, state.pos, state.posMax)
    if match:
        if not silent:
            state.push("hardbreak", "br", 0)
        state.pos = match.end()
    return bool(match)
