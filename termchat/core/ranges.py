"""The part of a document that a user chose, such as `pages 10-20`."""

import re
from dataclasses import dataclass
from typing import Self

_WRITTEN = re.compile(
    r"(?i)\s*(?:(line|page|slide|cell)s?\s*)?(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?\s*"
)


@dataclass(frozen=True)
class Range:
    """Counted from 1, with both ends included."""

    first: int
    last: int
    unit: str = ""
    """`line`, `page`, `slide` or `cell`. Empty until the document has been read."""

    def __str__(self) -> str:
        if self.first == self.last:
            return f"{self.unit} {self.first}".strip()
        return f"{self.unit and self.unit + 's'} {self.first}-{self.last}".strip()

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From what `str` gives. None for anything else, or for a range that holds nothing."""
        if found := _WRITTEN.fullmatch(text):
            first, last = int(found[2]), int(found[3] or found[2])
            if 1 <= first <= last:
                return cls(first, last, (found[1] or "").lower())
        return None
