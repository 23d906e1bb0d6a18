"""Works out the numbers that Word shows before clauses, headings and the items of lists."""

import re
from typing import Any

from termchat.media.formats.drawings import attribute
from termchat.media.formats.styles import list_number

_FORMS = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
}
_DEEPEST_STYLE = 20


class Numbering:
    """Counts a document's numbered paragraphs, which must be given in their order."""

    def __init__(self, numbering: Any, styles: Any) -> None:
        self._styles = _by(styles, "style", "styleId")
        self._lists = _by(numbering, "num", "numId")
        self._definitions = _by(numbering, "abstractNum", "abstractNumId")
        self._counts: dict[Any, dict[int, int]] = {}
        self._begun: set[tuple[str, int]] = set()

    def label(self, paragraph: Any) -> str | None:
        """Count a paragraph, and return its number as shown. None for a bullet or plain text."""
        key, depth = self._place(paragraph.find("{*}pPr"))
        definition, levels, restarts = self._levels(key)
        if depth not in levels:
            return None
        # Lists of one definition share their count, unless a list says where it starts.
        counts = self._counts.setdefault(definition, {})
        starts = {n: _integer(level, "start", 0) for n, level in levels.items()} | restarts
        if depth in restarts and (key, depth) not in self._begun:
            counts.pop(depth, None)
        self._begun.add((key, depth))
        for outer in range(depth):
            counts.setdefault(outer, starts.get(outer, 1))
        counts[depth] = counts[depth] + 1 if depth in counts else starts[depth]
        for inner in [n for n in counts if n > depth]:
            if depth < _integer(levels.get(inner), "lvlRestart", inner):
                del counts[inner]
        if _value(levels[depth], "numFmt") == "bullet":
            return None

        def number(found: re.Match[str]) -> str:
            n, legal = int(found[1]) - 1, levels[depth].find("{*}isLgl") is not None
            form = "" if legal else _FORMS.get(_value(levels.get(n), "numFmt"), "")
            return list_number(counts.get(n, 1), form)

        return re.sub(r"%(\d)", number, _value(levels[depth], "lvlText")).strip()

    def _place(self, properties: Any) -> tuple[str, int]:
        """Find a paragraph's list and depth, either of which may come from its style."""
        sources, names = [properties], [_value(properties, "pStyle")]
        while (style := self._styles.get(names[-1])) is not None and len(names) < _DEEPEST_STYLE:
            sources.append(style.find("{*}pPr"))
            names.append(_value(style, "basedOn"))
        key = next(filter(None, (_value(each, "numPr/{*}numId") for each in sources)), "")
        depths = [_integer(each, "numPr/{*}ilvl", -1) for each in sources]
        levels = self._levels(key)[1].items()
        linked = [n for n, level in levels if _value(level, "pStyle") in filter(None, names)]
        return key, next(depth for depth in (*depths, *linked, 0) if depth >= 0)

    def _levels(self, key: str) -> tuple[Any, dict[int, Any], dict[int, int]]:
        """Return a list's definition, its levels, and the numbers at which it starts anew."""
        definition = self._definition(key)
        if (style := self._styles.get(_value(definition, "numStyleLink"))) is not None:
            definition = self._definition(_value(style, "pPr/{*}numPr/{*}numId"))
        levels = _by(definition, "lvl", "ilvl") | _by(self._lists.get(key), "lvl", "ilvl")
        overrides = _by(self._lists.get(key), "lvlOverride", "ilvl").items()
        restarts = {n: _integer(each, "startOverride", -1) for n, each in overrides}
        return (
            definition,
            {int(n): level for n, level in levels.items() if n.isdecimal()},
            {int(n): start for n, start in restarts.items() if n.isdecimal() and start >= 0},
        )

    def _definition(self, key: str) -> Any:
        return self._definitions.get(_value(self._lists.get(key), "abstractNumId"))


def _by(root: Any, name: str, key: str) -> dict[str, Any]:
    found = () if root is None else root.iter(f"{{*}}{name}")
    return {attribute(each, key): each for each in found if attribute(each, key)}


def _value(element: Any, path: str) -> str:
    return "" if element is None else attribute(element.find(f"{{*}}{path}"), "val")


def _integer(element: Any, path: str, usual: int) -> int:
    return int(value) if (value := _value(element, path)).isdecimal() else usual
