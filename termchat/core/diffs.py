"""Shows how a text has changed."""

import difflib
from collections.abc import Iterator

from termchat.core.text import common_prefix, unix_newlines

_MOST_LINES_COMPARED = 5000


def diff(before: str, after: str) -> str:
    """List the changed lines, each after `-` or `+`, in groups that begin with `@ line N`."""
    old, new = (unix_newlines(text.removeprefix("\ufeff")).splitlines() for text in (before, after))
    return "\n".join(_hunks(old, new)) or "(no line changes)"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield a diff. difflib is quadratic, so it gets only the lines near and between changes."""
    start = max(common_prefix(old, new) - 3, 0)
    end = max(common_prefix(old[start:][::-1], new[start:][::-1]) - 3, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    groups: list[list[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if len(old) + len(new) <= _MOST_LINES_COMPARED:
        groups = [
            list(group) for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()
        ]
    for group in groups:
        yield f"@ line {start + group[0][1] + 1}"
        for kind, old_start, old_end, new_start, new_end in group:
            yield from (
                f"{' ' if kind == 'equal' else '-'}{line}" for line in old[old_start:old_end]
            )
            yield from (f"+{line}" for line in new[new_start:new_end] if kind != "equal")
