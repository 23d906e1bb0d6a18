"""Fills the docs' reference tables from the code. A test checks that they are current."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from termchat.core.loading import LOADING
from termchat.core.parameters import Parameter
from termchat.core.sampling import PRESETS, SAMPLING
from termchat.ui.commands.action import Action
from termchat.ui.commands.keymap import Keymap
from termchat.ui.registry import ACTIONS

DOCS = Path(__file__).parents[1] / "docs"
_MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)


def refreshed(page: str) -> str:
    """The page, with the table between each `<!-- name -->` and `<!-- /name -->` written anew."""
    tables = {"sampling": _sampling, "presets": _presets, "loading": _loading, "keys": _keys}
    tables["aliases"] = _aliases
    return _MARKED.sub(lambda match: match[1] + tables[match[2]]() + match[3], page)


def _sampling() -> str:
    rows = (
        (*_described(row), row.help + " From the next reply." * (not row.live))
        for row in SAMPLING.values()
    )
    return _table(("Name", "Default", "Values", "Effect"), rows)


def _presets() -> str:
    names = list(next(iter(PRESETS.values())))
    rows = ((preset, *(str(values[name]) for name in names)) for preset, values in PRESETS.items())
    return _table(("Preset", *(f"`{name}`" for name in names)), rows)


def _loading() -> str:
    rows = ((*_described(row), row.help) for row in LOADING.values())
    return _table(("Name", "Default", "Values", "Effect"), rows)


def _keys() -> str:
    keymap = Keymap(ACTIONS, {})
    places = {"anywhere": "Anywhere", "composer": "While writing", "message": "On a message"}
    tables = []
    for scope, place in places.items():
        rows = (
            (action.title, _ways_to_run(action, keymap), f"`{action.id}`")
            for action in ACTIONS.values()
            if action.scope == scope
        )
        tables.append(_table((place, "Keys and command", "Id"), rows))
    return "\n".join(tables)


def _ways_to_run(action: Action, keymap: Keymap) -> str:
    command = f"{action.slash} {action.argument}".strip()
    ways = (keymap.labels(action.id), "" if action.scope == "composer" else f"`{command}`")
    return ", ".join(way for way in ways if way)


def _aliases() -> str:
    rows = (
        (f"`{action.slash}`", ", ".join(f"`{name}`" for name in action.aliases))
        for action in ACTIONS.values()
        if action.aliases
    )
    return _table(("Command", "Also"), rows)


def _described(row: Parameter) -> tuple[str, str, str]:
    values = row.expected.removeprefix("a number from ").removeprefix("a whole number from ")
    values += "".join(f"; {number} is {word}" for number, word in row.words.items())
    return f"`{row.name}`", row.show(row.default), values


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(refreshed(path.read_text("utf-8")), "utf-8")
