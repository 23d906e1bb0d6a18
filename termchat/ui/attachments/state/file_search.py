"""Finds the files below a folder by a few letters of their names."""

import heapq
import re
import unicodedata
from itertools import islice
from pathlib import Path

_MOST_MATCHES = 200


class FileIndex:
    """The files that attaching a folder would look at. It is slow to make, so use a thread."""

    def __init__(self, root: Path) -> None:
        from termchat.media.folders import MAX_FILES
        from termchat.media.walking import walk

        found = (each.path for each in islice(walk(root), MAX_FILES) if not each.left_out)
        self._paths = [(_folded(path), path) for path in found]

    def matching(self, typed: str) -> list[str]:
        """List the paths with each word's letters in order, best first. A folder ends in `/`."""
        found, words = self._paths, _folded(typed).split()
        if not words:
            return [path for _, path in found[:_MOST_MATCHES]]
        for word in words:
            in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, word))).match
            found = [each for each in found if in_order(each[0])]

        def rank(each: tuple[str, str]) -> tuple[bool, ...]:
            path, word = each[0], words[-1]
            name = path.removesuffix("/").rpartition("/")[2]
            whole = word in (path, name, name.partition(".")[0])
            return whole, name.startswith(word), word in name, word in path, bool(in_order(name))

        best = heapq.nlargest(_MOST_MATCHES, found, lambda each: (rank(each), -len(each[0])))
        return [path for _, path in best]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
