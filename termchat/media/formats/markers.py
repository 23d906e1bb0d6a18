"""Writes and finds the markers that stand in a document's text for what is not text."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from termchat.core.text import one_line
from termchat.media.signatures import is_image

MARKER = re.compile(r"\[([a-z][a-z ]{1,40} [\d.]+), not shown[:\]]")
"""Its group is the label, such as `picture 3`, which no other marker of the file has."""
_PICTURE = re.compile(r"(?:picture|picture on page|scanned page) [\d.]+")


def markers_in(texts: Iterable[str]) -> list[str]:
    """List the labels of the markers in some texts."""
    return list(dict.fromkeys(label for text in texts for label in MARKER.findall(text)))


def is_picture(label: str) -> bool:
    """Tell whether a marker stands for something that a vision model can be shown."""
    return _PICTURE.fullmatch(label) is not None


class Markers:
    """Numbers the markers of one file, and loads the pictures whose labels are `wanted`."""

    def __init__(self, wanted: Collection[str] = ()) -> None:
        self._wanted, self._counts = wanted, Counter[str]()
        self.loaded: dict[str, bytes] = {}

    def gap(self, kind: str, description: str = "") -> str:
        """Mark something that no model can be given."""
        return _marker(self._label(kind), description)

    def picture(
        self, load: Callable[[], bytes], description: str = "", kind: str = "picture", page: int = 0
    ) -> str:
        if (label := self._label(kind, page)) in self._wanted:
            self.loaded[label] = load()
        return _marker(label, description)

    def image_file(self, data: bytes, description: str = "") -> str:
        """Mark an embedded image, which may be in a vector format that cannot be decoded."""
        if is_image(data):
            return self.picture(lambda: data, description)
        return self.gap("drawing", description)

    def _label(self, kind: str, page: int = 0) -> str:
        """The PDFs of one mail have the same page numbers, so a second `page 3` is `page 3.2`."""
        self._counts[key := f"{kind} {page}" if page else kind] += 1
        count = self._counts[key]
        return f"{key}.{count}".removesuffix(".1") if page else f"{kind} {count}"


def _marker(label: str, description: str) -> str:
    return f"[{label}, not shown: {one_line(description, 1000)}".removesuffix(": ") + "]"
