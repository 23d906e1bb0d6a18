"""Changes a user's text file so that all else about it stays as it was."""

import re
from collections import Counter

from termchat.core.text import unix_newlines
from termchat.tools.tool import ToolError

_BOM = "\ufeff"
_LINE_END = r"(?:\r\n?+|(?<!\r)\n)"


def replaced(original: str, content: str) -> str:
    mark = _BOM * original.startswith(_BOM)
    return mark + _with_line_ends_of(original, content.removeprefix(_BOM))


def appended(original: str, text: str) -> str:
    """Add whole lines, even to an original whose last line has no end."""
    gap = "" if original[-1:] in ("", "\n", "\r", _BOM) or text.startswith("\n") else "\n"
    lines = gap + unix_newlines(text).removesuffix("\n") + "\n"
    return original + _with_line_ends_of(original, lines)


def edited(text: str, old: str, new: str) -> str:
    """Replace `old` with `new`. The model saw Unix line ends, whichever the file has."""
    passage = re.compile(_LINE_END.join(map(re.escape, unix_newlines(old).split("\n"))))
    if not (old and (found := passage.search(text))):
        raise ToolError("The old text is not in the file. Read the file, and copy it exactly.")
    if passage.search(text, found.start() + 1):
        raise ToolError("The old text occurs more than once. Include more of what is around it.")
    next_end = re.search(_LINE_END, text[found.start() :])
    new = _with_line_ends_of(next_end[0] if next_end else text, new)
    return text[: found.start()] + new + text[found.end() :]


def _with_line_ends_of(original: str, text: str) -> str:
    usual = Counter(re.findall(_LINE_END, original)).most_common(1)
    return unix_newlines(text).replace("\n", usual[0][0]) if usual else text
