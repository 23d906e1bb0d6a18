"""Cuts a text into pieces, at the places where its own structure is weakest."""

import re
from collections.abc import Iterator

# The best breaks come first. A piece ends where the pattern's match does.
_BREAKS = tuple(
    re.compile(pattern)
    for pattern in (
        r"\n\n(?=#{1,6} )|\n\n\n(?=\S)|\f",
        r"\n[ \t]*\n(?=\S)",
        r"\n[ \t]*\n(?=[ \t]*(?:@|(?:async )?def |func |fn |pub |public |private |static ))",
        r"\n[ \t]*\n",
        r"[.!?:。！？।؟][ \t]*\n",
        r"\n",
        r"[.!?;][\"'”’»)]* +(?![a-z\d])|[。！？।؟][”」』]* *",
        r"[,;:،] +|[，、；]",
        r"[ \t\u200b]+",
    )
)
_SMALLEST_SHARE = 0.3
_TITLE = re.compile(
    r"(?m)^(?:#{1,6} +(.{1,120})$|[ \t]*(?:(?:export|pub|async|public|private) +)*"
    r"(?:def|class|fn|func|function|struct|interface|enum|impl|trait) +(\w+))"
)


def cut(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each piece of at most `size` bytes, skipping only blank space.

    The size is in bytes because characters that take more bytes also take more tokens.
    """
    start = 0
    while start < len(text):
        window = text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore")
        end = start + max(len(window), 1)
        if end < len(text):
            end = _last_break(text, start + int(len(window) * _SMALLEST_SHARE), end)
        piece = text[start:end]
        if body := piece.strip():
            first = piece.index(body[0])
            yield start + piece.rfind("\n", 0, first) + 1, start + first + len(body)
        start = end


def titles(text: str) -> list[str]:
    """List the headings in a text, and the names that it defines."""
    return [heading or name for heading, name in _TITLE.findall(text)]


def _last_break(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        # What follows a break helps to tell it, so the search looks a little further.
        ends = [m.end() for m in pattern.finditer(text, earliest, latest + 24) if m.end() <= latest]
        if ends:
            return ends[-1]
    return latest
