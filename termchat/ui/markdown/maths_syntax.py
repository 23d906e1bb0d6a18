"""Finds the formulas in Markdown, and tells them from prices, shell variables and patterns."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from termchat.ui.markdown.table_syntax import is_delimiter_row, source_line

MAX_FORMULA_LINES = 100

_ENVIRONMENT = (
    r"\\begin\{((?:align|gather|equation|eqnarray|multline|cases|array|\w?matrix)[a-z*]*)\}"
)
_DISPLAY_OPENER = re.compile(rf"(?<![$\\])\$\$(?!\$)|(?<!\\)\\\[|{_ENVIRONMENT}")
_CODE_SPAN = re.compile(r"`[^`]*`")
_BRACES = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*"
_FORMULA = re.compile(
    r"(?<!\$)\$\$(?!\$)(?P<dollars>(?:[^\\`$]|\\.|\$(?!\$))++)\$\$(?!\$)"
    r"|\\\[(?P<brackets>(?:[^\\`]|\\[^\[\]])++)\\\]"
    r"|\\\((?P<parentheses>(?:[^\\`]|\\[^()])++)\\\)"
    r"|(?:(?<![A-Za-z0-9$])|(?=\$[_^]))\$(?P<dollar>(?:[^\\`$\n]|\\.)++)\$(?!\d)"
    rf"|(?P<environment>{_ENVIRONMENT}.*?\\end\{{\6\}})"
    rf"|(?P<boxed>\\boxed\{{{_BRACES}\}})",
    re.DOTALL,
)
_LATEX = re.compile(r"\\[a-zA-Z{|%$]|[=^]|(?<![A-Za-z]{3})_")
_ARITHMETIC = re.compile(r"[\w)!] ?[-+*/<>] ?[\w(]|\w\(")
_WORDS = re.compile(r"(?<![\w\\])[^\W\d_]{2,}[:,.]?\s+\w|\w[:,.]?\s+[^\W\d_]{2,}|[a-z]{4}|\*\*")
_UNFINISHED = re.compile(r"(?<![\^_\\])[-+*/=:(\[{<>@&]\s*$")
_NAME = re.compile(r"[A-Za-z]+(\(\w+\))?")
_VARIABLE_START = re.compile(r"[A-Za-z_{(]")
_PREFIX = re.compile(r"\^|^_(\d+|\{\w+\})$|^\(.*\)$")
"""The formulas that a letter may follow with no space, as in H$_2$O or $(n+1)$th."""
_FULL_STOP = re.compile(r"[.,;](?=[ \t]*(\n|$))")
_OTHER_BLOCK = re.compile(r"```|~~~|#{1,6} ")


def formula(state: StateInline, silent: bool) -> bool:
    """Match a formula. This inline rule's token has the LaTeX as content, the source as markup."""
    source, start = state.src, state.pos
    match = _FORMULA.match(source, start, state.posMax) if source[start] in "$\\" else None
    if not match or not _is_maths(match):
        return False
    kind = match.lastgroup or ""
    latex, end = match[kind], match.end()
    display = kind in ("dollars", "brackets", "environment")
    if display and (stop := _FULL_STOP.match(source, end, state.posMax)):
        latex, end = latex + stop[0], stop.end()
    if not silent:
        token = state.push("display_maths" if display else "inline_maths", "", 0)
        token.content, token.markup = latex, source[start:end]
        token.meta["alone"] = "\n" in latex or _is_alone(source, start, end)
    state.pos = end
    return True


def _is_alone(source: str, start: int, end: int) -> bool:
    return not (source[:start].rpartition("\n")[2] + source[end:].partition("\n")[0]).strip()


def _is_maths(match: re.Match[str]) -> bool:
    kind, source = match.lastgroup or "", match.string
    latex = match[kind]
    has_latex = bool(_LATEX.search(latex))
    if kind == "dollar":
        return _is_dollar_maths(latex, source[match.end() : match.end() + 1])
    if kind == "parentheses":
        if latex.startswith((".*", "[^")):  # a group in a pattern for sed
            return False
        return has_latex or latex[0] == " " or not _WORDS.search(latex)
    alone = _is_alone(source, *match.span())
    if kind == "dollars" and (alone or latex.isalnum()):
        return True
    plain = _ARITHMETIC.search(latex) or (alone and latex != latex.strip())
    return has_latex or bool(plain and not _WORDS.search(latex))


def _is_dollar_maths(latex: str, following: str) -> bool:
    """Tell whether text between two dollar signs is a formula, given the character after them."""
    inside, has_command = latex.strip(), "\\" in latex
    if latex[0].isspace() != latex[-1].isspace():  # as in "$5 or $"
        return False
    if len(inside) <= 1:
        return latex == inside or (inside.isascii() and inside.isalnum())
    if _UNFINISHED.search(latex):  # as in "$HOME/$"
        return has_command and not following.isalnum()
    if _VARIABLE_START.match(following):
        return has_command or bool(_PREFIX.search(latex))
    if _LATEX.search(latex) or _NAME.fullmatch(latex):
        return True
    if latex != inside and not _ARITHMETIC.search(latex):  # as in "$ and $"
        return False
    return any(map(str.isalnum, latex)) and not _WORDS.search(latex)


def formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keep a formula's lines together, so that none is parsed as a list or a heading.

    This block rule notes in `env["undecided"]` the first line that more text could change.
    """
    first = source_line(state, start)
    opened = _unclosed_opener(first)
    if opened is None:
        return False
    opener, closer = opened
    starts_line = opener.start() == 0
    stop, closed = _find_end(state, start, end, closer, starts_line=starts_line)
    last_line = len(state.bMarks) - 2
    if stop >= last_line:
        state.env["undecided"] = min(state.env.get("undecided", start), start)
    lines = [source_line(state, number) for number in range(start, min(stop + closed, end))]
    text = "\n".join(lines).rstrip()
    if closed:
        match = _FORMULA.match(text, opener.start())
        if not match or not _is_maths(match):
            return False
    elif not starts_line or stop < last_line or (len(lines) > 1 and _is_prose(lines[1])):
        return False
    if not silent:
        state.line = start + len(lines)
        token = state.push("maths" if closed else "unfinished_maths", "", 0)
        token.content, token.map = text, [start, state.line]
    return True


def _unclosed_opener(line: str) -> tuple[re.Match[str], str] | None:
    """Find the opener of a displayed formula that goes on past this line, and its closer."""
    line = _CODE_SPAN.sub(lambda code: " " * len(code[0]), line)
    position = 0
    while opener := _DISPLAY_OPENER.search(line, position):
        closer = {"$$": "$$", "\\[": "\\]"}.get(opener[0], f"\\end{{{opener[1]}}}")
        found = line.find(closer, opener.end())
        if found < 0:
            return opener, closer
        position = found + len(closer)
    return None


def _find_end(
    state: StateBlock, start: int, end: int, closer: str, *, starts_line: bool
) -> tuple[int, bool]:
    """Return the line that closes a formula and True, or the first that is not in it and False."""
    limit = min(end, start + MAX_FORMULA_LINES)
    after_blank = False
    for number in range(start + 1, limit):
        line = source_line(state, number)
        outdented = line and state.sCount[number] < state.blkIndent
        if (outdented and (after_blank or not starts_line)) or (after_blank and _is_prose(line)):
            return number, False
        if _OTHER_BLOCK.match(line) or is_delimiter_row(line) or not (line or starts_line):
            return number, False
        if closer in line:
            return number, True
        after_blank = not line
    return limit, False


def _is_prose(line: str) -> bool:
    return bool(_WORDS.search(line)) and not _LATEX.search(line.partition("$")[0])
