"""Changes a user's text file so that all else about it stays as it was."""

import re
from collections import Counter

from termchat.core.text import unix_newlines
from termchat.media.layout import fenced
from termchat.tools.tool import ToolError

_BOM = "\ufeff"
_LINE_END = r"(?:\r\n?+|(?<!\r)\n)"
_AROUND, _MOST_QUOTED, _COMPARED = 2, 3, 200


class MissedError(ToolError):
    """An edit's old text does not pick out one place."""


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
    passage = _LINE_END.join(map(re.escape, unix_newlines(old).split("\n")))
    anywhere = _first_two(passage, text) if old else []
    as_lines = _first_two(rf"(?<![^\r\n{_BOM}])[ \t]*?({passage})(?![^\r\n])", text)
    if not anywhere:
        raise MissedError("The old text is not in the file. Copy it exactly.")
    if len(anywhere) > 1 and len(as_lines) != 1:
        raise MissedError("The old text occurs more than once. Include more of what is around it.")
    if old == new:
        raise ToolError("The new text is the same as the old, so nothing was changed.")
    start, end = as_lines[0].span(1) if as_lines else anywhere[0].span()
    if as_lines and not new and "\n" not in (old[0], old[-1]):  # leave no empty line behind
        line_end = re.match(_LINE_END, text[end : end + 2])
        start, end = as_lines[0].start(), end + (line_end.end() if line_end else 0)
    next_end = re.search(_LINE_END, text[start:])
    return text[:start] + _with_line_ends_of(next_end[0] if next_end else text, new) + text[end:]


def nearest_lines(text: str, old: str) -> str:
    """Quote the lines that are most like the start of `old`, with their neighbours."""
    from rapidfuzz import fuzz, process

    lines = unix_newlines(text.removeprefix(_BOM)).rstrip("\n").split("\n")
    wanted = old.strip().split("\n")
    best = process.extract(wanted[0][:_COMPARED], lines, scorer=fuzz.WRatio, limit=_MOST_QUOTED)
    places = sorted(number for _, score, number in best if score == best[0][1])
    spans = [(max(number - _AROUND, 0), number + len(wanted) + _AROUND) for number in places]
    quotes = (fenced(f"From line {a + 1}, it has", "\n".join(lines[a:z])) for a, z in spans)
    return "\n".join(quotes)


def restates(original: str, text: str) -> bool:
    """Whether text to be added only has lines of the original, or starts it all over again."""
    there, added = _lines(original), _lines(text)
    return bool(there and added) and (added[0] == there[0] or set(added) <= set(there))


def keeps_most(before: str, after: str) -> bool:
    old = set(_lines(before))
    return 2 * len(old.intersection(_lines(after))) > len(old)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.removeprefix(_BOM).splitlines() if line.strip()]


def _first_two(pattern: str, text: str) -> list[re.Match[str]]:
    """Find a pattern's first two matches, which may overlap."""
    first = (compiled := re.compile(pattern)).search(text)
    return [each for each in (first, first and compiled.search(text, first.start() + 1)) if each]


def _with_line_ends_of(original: str, text: str) -> str:
    usual = Counter(re.findall(_LINE_END, original)).most_common(1)
    return unix_newlines(text).replace("\n", usual[0][0]) if usual else text
