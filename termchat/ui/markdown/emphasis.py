"""Decides which asterisks, underscores and backslashes are markup, and which are text.

CommonMark finds emphasis in `6*7*8`. Here a doubtful mark is shown, since that loses nothing.
"""

import re

from markdown_it.rules_inline.state_inline import Delimiter, StateInline
from rich.cells import cell_len

_CONTEXT = 80
_RUN = re.compile(r"\*+|_+")
_BEFORE_AN_OPENER = "([{\"'“‘«„—–-:>*_~¿¡"
_SMALL_OPERAND_BEFORE = re.compile(r"((?<![^\W_])[^\W_]|[\d)\]])$")
_SMALL_OPERAND_AFTER = re.compile(r"[^\W_](?![^\W_])|[\d(]|-\d")
_BOLD_WITHIN_A_WORD = re.compile(r"[^\W\d_]+\*\*[^\W\d_]{3}|[^\W\d_]{3,}\*\*(?![\w(])")
_STARRED_CODE = re.compile(r"(args|kwargs|argv)\b(?!\*)|/\*|/\S*/\*\*")
_POINTER_TYPE = re.compile(r"\b(char|int|void)$")
_UNDERSCORED_NAME = re.compile(r"[^\W_]+(_+[^\W_]|\(|\.\w)")
_DUNDER = re.compile(r"[A-Za-z0-9]+__")
_ESCAPABLE = "*_`$#|~"
_ESCAPED_BLOCK_MARK = re.compile(r"^ *(\\[-+>]|\d+\\[.)])$")
_PATH_OR_PATTERN = re.compile(r"\\[^\W_]|^\W?\.\.?\\|%\\|\w\\\*\.\w|\\\\|\\_\(")
_DRIVE = re.compile(r"\b[A-Za-z]:\\")
_WORD_BEFORE, _WORD_AFTER = re.compile(r"\S*$"), re.compile(r"\S*")


def emphasis(state: StateInline, silent: bool) -> bool:
    """List the marks of emphasis for markdown-it to pair up. This is an inline rule."""
    run = None if silent else _RUN.match(state.src, state.pos, state.posMax)
    if run is None:
        return False
    marks = run[0]
    before = state.src[max(run.start() - _CONTEXT, 0) : run.start()] or " "
    after = state.src[run.end() : min(run.end() + _CONTEXT, state.posMax)] or " "
    roles = _asterisk_roles if marks[0] == "*" else _underscore_roles
    opens, closes = roles(before, len(marks), after)
    quoted = before[-1] == after[0] and after[0] in "\"'/"
    opens = opens and not after[0].isspace() and after[0] not in ")]},;"
    closes = closes and not before[-1].isspace() and before[-1] not in "([{"
    if len(marks) > 3 or quoted or not (opens or closes):
        state.pending += marks
    else:
        for mark in marks:
            state.push("text", "", 0).content = mark
            index = len(state.tokens) - 1
            state.delimiters.append(Delimiter(ord(mark), len(marks), index, -1, opens, closes))
    state.pos = run.end()
    return True


def _asterisk_roles(before: str, count: int, after: str) -> tuple[bool, bool]:
    """Tell whether a run of asterisks may open emphasis, and whether it may close it."""
    last, first = before[-1], after[0]
    is_code = bool(_STARRED_CODE.match(after))
    if count == 1:
        is_glob = first in "/=" or (first == "." and after[1:2] != ".")
        multiplies = _is_narrow_alnum(first) or first == "("
        closes = not (multiplies or last in "/\\^" or _POINTER_TYPE.search(before))
        return _starts_word(last) and not (is_glob or is_code), closes
    follows_operand = _is_narrow_alnum(last) or last in ")]\\"
    is_power = _SMALL_OPERAND_BEFORE.search(before) and _SMALL_OPERAND_AFTER.match(after)
    within_word = last.isalpha() and count == 2 and _BOLD_WITHIN_A_WORD.match(after)
    return bool(within_word) or not (follows_operand or is_code), not is_power


def _underscore_roles(before: str, count: int, after: str) -> tuple[bool, bool]:
    is_name = _UNDERSCORED_NAME.match(after) or (count == 2 and _DUNDER.match(after))
    continues = _is_narrow_alnum(after[0]) or after[0] in "({/\\" or re.match(r"\.\w", after)
    return _starts_word(before[-1]) and not is_name, not continues


def _is_narrow_alnum(character: str) -> bool:
    """Test for a letter or digit, except of the wide scripts, which put no spaces around marks."""
    return character.isalnum() and cell_len(character) < 2


def _starts_word(previous: str) -> bool:
    return previous.isspace() or previous in _BEFORE_AN_OPENER or cell_len(previous) == 2


def backslash(state: StateInline, silent: bool) -> bool:
    """Drop a backslash only where it keeps a mark from being markup. This is an inline rule."""
    source, at = state.src, state.pos
    if source[at] != "\\":
        return False
    following = source[at + 1 : min(at + 2, state.posMax)]
    before = source[max(at - _CONTEXT, 0) : at]
    word = "".join(
        match[0] if match else ""
        for match in (_WORD_BEFORE.search(before), _WORD_AFTER.match(source, at, at + _CONTEXT))
    )
    line = before.rpartition("\n")[2] + "\\" + following
    is_text = _DRIVE.search(line) or _PATH_OR_PATTERN.search(word)
    if (following and following in _ESCAPABLE and not is_text) or _ESCAPED_BLOCK_MARK.match(line):
        shown, length = following, 2
    else:
        shown, length = ("\\\\", 2) if following == "\\" else ("\\", 1)
    if not silent:
        state.pending += shown
    state.pos += length
    return True
