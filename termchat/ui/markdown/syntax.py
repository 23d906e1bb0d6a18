"""Sets up the Markdown parser for what chat models write."""

import re
from functools import cache
from typing import TYPE_CHECKING

from termchat.ui.markdown.table_syntax import source_line, table

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

MAX_NESTING = 20
"""Quotes may nest this deep, and lists half as deep. What lies further in is shown as typed."""

_OPENABLE = re.compile(r"https?://\S|mailto:\S", re.IGNORECASE)
_BREAK = re.compile(r"<br ?/?> *", re.IGNORECASE)
# A Python prompt, a comparison and a crontab's times only look like a quote, a rule or a list.
_NOT_A_BLOCK = re.compile(r">>> +[^\s>]|>=|(\* ){4}\*")
_MARKER = re.compile(r"(\d+[.)]|[-+*>]|#+)\s*")
_SHORTEST_UNDERLINE = 3


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from termchat.ui.markdown import emphasis, maths_syntax

    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING + 4})
    # A link reference would vanish from the reply, and change blocks that were already drawn.
    markdown.enable(["table", "strikethrough"]).disable("reference")
    # In a chat, a new line and its indent are meant: think of a poem, or of code with no fence.
    markdown.disable("newline")
    # A reply that writes `&lt;` is speaking of the entity, since it could have written `<`.
    markdown.disable("entity")
    # Without an address that can be opened, it may be code such as `handlers[0](event)`.
    markdown.validateLink = lambda url: bool(_OPENABLE.match(url))  # type: ignore[method-assign]
    blocks, inline = markdown.block.ruler, markdown.inline.ruler
    blocks.before("table", "force_paragraph", _force_paragraph)
    blocks.at("table", table, {"alt": ["paragraph"]})
    blocks.before("lheading", "maths", maths_syntax.formula_lines, {"alt": ["paragraph"]})
    blocks.at("lheading", _underlined_heading)
    inline.before("escape", "maths", maths_syntax.formula)
    inline.at("escape", emphasis.backslash)
    inline.at("emphasis", emphasis.emphasis)
    inline.before("autolink", "break", _break_in_cell)
    return markdown


def _force_paragraph(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Make a paragraph of a line that only looks like another block, or that nests too deeply."""
    from markdown_it.rules_block import paragraph

    # At its own limit, markdown-it drops the rest of the text.
    too_deep = state.level >= MAX_NESTING
    first = state.bMarks[start] + state.tShift[start]
    is_text = _NOT_A_BLOCK.match(state.src, first) or _is_lone_marker(state, start, end)
    as_typed = too_deep or (is_text and not state.is_code_block(start))
    return bool(as_typed) and paragraph(state, start, end, silent)


def _is_lone_marker(state: "StateBlock", start: int, end: int) -> bool:
    """Tell an answer such as `42.`, `+` or `#` from an empty list, quote or heading."""
    if not _MARKER.fullmatch(source_line(state, start)):
        return False
    below = start + 1
    if below >= end or state.isEmpty(below):
        return True
    is_indented = state.sCount[below] > state.sCount[start]
    return not (is_indented or source_line(state, below).startswith(">"))


def _underlined_heading(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """Match an underlined heading, but not with a lone `=` or `-`, which is part of a sum."""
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
