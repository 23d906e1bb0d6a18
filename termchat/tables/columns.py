"""Gives each column of a grid a name, a type and values that SQL can work with."""

import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

from termchat.core.text import counted, one_line
from termchat.tables.cells import CURRENCY, Cell, Kind, is_blank, parse
from termchat.tables.grids import CellGrid

Value = float | str | None
Conventions = Mapping[Kind, int]
"""Which of a cell's two values holds, for numbers and for dates, where the user has said so."""
_CONVENTIONS: dict[Kind, tuple[str, str]] = {
    "number": ("decimal point", "decimal comma"),
    "date": ("day first", "month first"),
}
_TYPED_SHARE = 0.8
_ALL_VALUES, _EXAMPLES, _LONGEST_EXAMPLE = 10, 2, 40
_LONGEST_NAME = 48
_LENGTH_OF_TIME = re.compile(r"(?i)hours|hrs|duration|spent|worked|overtime|stunden|dauer|durée")
_DAY_NUMBERS, _DAY_ZERO = range(20_000, 70_000), date(1899, 12, 30)


@dataclass(frozen=True)
class SqlColumn:
    name: str
    heading: str
    type: Literal["INTEGER", "REAL", "DATE", "TEXT"]
    examples: tuple[str, ...] = ()
    complete: bool = False
    """Whether the examples are all of its values."""
    unique: bool = False
    unit: str = ""
    remark: str = ""
    """What a reader of any result from it must know."""
    ambiguity: str = ""
    """Why its values could not be parsed, with the way out. They are then kept as text."""


def stated_conventions(messages: Iterable[str]) -> Conventions:
    """Find the conventions that a user has named. The last word holds."""
    text = " ".join(messages).lower().replace("-", " ")
    places = {kind: [text.rfind(name) for name in names] for kind, names in _CONVENTIONS.items()}
    return {kind: at.index(max(at)) for kind, at in places.items() if max(at) >= 0}


def sql_name(heading: str, taken: Collection[str], fallback: str) -> str:
    """Make a name that needs no quotes, and is not taken."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading).lower())
    stem = "_".join(words)[:_LONGEST_NAME] or fallback
    if stem[0].isdigit() or stem.startswith("sqlite_"):
        stem = f"{fallback.partition('_')[0]}_{stem}"
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            usable = database.execute(f"SELECT {stem} FROM (SELECT 7 AS {stem})").fetchone() == (7,)
        except sqlite3.Error:  # it is a keyword
            usable = False
    stem += "" if usable else "_"
    names = (f"{stem}_{n}" if n > 1 else stem for n in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def typed_columns(
    grid: CellGrid, stated: Conventions, progress: Callable[[float], object]
) -> list[tuple[SqlColumn, list[Value]]]:
    """Return each column with its values. One without a heading or any value is left out."""
    texts = list(zip(*grid.rows, strict=True))
    parsed: list[dict[str, Cell]] = []
    for number, own in enumerate(texts):
        progress(number / len(texts))
        parsed.append({text: parse(text) for text in dict.fromkeys(own) if not is_blank(text)})
    kinds = [_kind(*each) for each in zip(grid.header, texts, parsed, strict=True)]
    shown = [_conventions_shown(kind, cells) for kind, cells in zip(kinds, parsed, strict=True)]
    columns: dict[str, tuple[SqlColumn, list[Value]]] = {}
    for number, (heading, kind) in enumerate(zip(grid.header, kinds, strict=True)):
        if not (heading or parsed[number]):
            continue
        name = sql_name(heading, columns, f"column_{number + 1}")
        column, own = SqlColumn(name, one_line(heading or name), "TEXT"), texts[number]
        if kind == "text":
            columns[name] = _described(column, [text or None for text in own])
            continue
        beside = set[int]().union(*(s for s, k in zip(shown, kinds, strict=True) if k == kind))
        convention = _convention(kind, shown[number], beside, stated, grid.delimiter)
        columns[name] = _converted(column, kind, own, parsed[number], convention)
        if len({cell.unit for cell in parsed[number].values()} - {""}) > 1:
            name = sql_name(f"{name} currency", columns, "")
            currencies = [parsed[number].get(text, Cell("text")).unit or None for text in own]
            columns[name] = _described(SqlColumn(name, name, "TEXT"), list(currencies))
    return list(columns.values())


def _kind(heading: str, texts: Sequence[str], cells: Mapping[str, Cell]) -> Kind:
    counts = Counter(cells[text].kind for text in texts if text in cells)
    kind, count = (counts.most_common(1) or [("text", 0)])[0]
    if counts["code"] or count < min(counts.total() * _TYPED_SHARE, counts.total() - 1):
        return "text"
    units = {cell.unit for cell in cells.values() if cell.kind == kind} - {""}
    if len(units) > 1 and not all(re.fullmatch(CURRENCY, unit) for unit in units):
        return "text"
    if kind == "duration" and not _LENGTH_OF_TIME.search(heading):  # it may be the time of day
        hours = (cell.values[0] for cell in cells.values())
        return kind if any(isinstance(each, float) and each > 24 for each in hours) else "text"
    return kind


def _conventions_shown(kind: Kind, cells: Mapping[str, Cell]) -> set[int]:
    """Find the conventions that some cell of a column can only be read by."""
    pairs = (cell.values for cell in cells.values() if cell.kind == kind)
    return {1 - pair.index(None) for pair in pairs if None in pair and pair != (None, None)}


def _convention(
    kind: Kind, own: set[int], beside: set[int], stated: Conventions, delimiter: str
) -> int | None:
    """Go by the column's own cells, then by the user's word, then by the other columns."""
    if len(own) == 1:
        return min(own)
    if kind in stated:
        return stated[kind]
    if kind == "number" and delimiter in ("", ",") and 1 not in beside:
        return 0
    return min(beside) if len(beside) == 1 else None


def _converted(
    column: SqlColumn,
    kind: Kind,
    texts: Sequence[str],
    cells: Mapping[str, Cell],
    convention: int | None,
) -> tuple[SqlColumn, list[Value]]:
    column = replace(column, type="DATE" if kind == "date" else "REAL")
    values: dict[str, Value] = {}
    for text, (own_kind, pair, _) in cells.items():
        if own_kind != kind:
            continue
        if None in pair or pair[0] == pair[1]:
            values[text] = pair[pair[0] is None]
        elif convention is None:
            column = replace(column, ambiguity=_ambiguity(text, kind, pair))
            return _described(column, [text or None for text in texts])
        else:
            values[text] = pair[convention]
    if kind != "date" and all(isinstance(v, float) and v.is_integer() for v in values.values()):
        column = replace(column, type="INTEGER")
        if re.search(r"(?i)\bdat(e|um)\b", column.heading) and all(
            isinstance(v, float) and int(v) in _DAY_NUMBERS for v in values.values()
        ):  # a spreadsheet's day numbers
            values = {t: str(_DAY_ZERO + timedelta(float(v or 0))) for t, v in values.items()}
            column = replace(column, type="DATE")
    units = sorted({cells[text].unit for text in values} - {""})
    remarks = [f"{column.name} mixes {' and '.join(units)}."] if len(units) > 1 else []
    if others := [text for text in texts if text in cells and text not in values]:
        lost = f"{counted(len(others), 'cell')} of {column.name}"
        remarks.append(f"Left out: {lost} with no {kind}, such as {one_line(others[0], 30)!r}.")
    column = replace(column, unit=units[0] if len(units) == 1 else "", remark=" ".join(remarks))
    return _described(column, [values.get(text) for text in texts])


def _ambiguity(text: str, kind: Kind, values: Sequence[Value]) -> str:
    first, second = (f"{value:.15g}" if isinstance(value, float) else value for value in values)
    one, other = _CONVENTIONS[kind]
    return f'{text} may be {first} or {second}. Add "{one}" or "{other}" to your message.'


def _described(column: SqlColumn, values: list[Value]) -> tuple[SqlColumn, list[Value]]:
    counts = Counter(value for value in values if value is not None)
    texts = [
        f"{value:.15g}" if isinstance(value, float) else one_line(value, _LONGEST_EXAMPLE)
        for value, _ in counts.most_common(_ALL_VALUES)
    ]
    complete = column.type == "TEXT" and len(counts) <= _ALL_VALUES
    complete = complete and all(len(text) < _LONGEST_EXAMPLE for text in texts)
    examples = tuple(texts if complete else texts[:_EXAMPLES])
    unique = len(counts) == len(values)
    return replace(column, examples=examples, complete=complete, unique=unique), values
