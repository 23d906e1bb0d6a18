"""Deals with tables that have the same columns, such as a file for each month."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from termchat.core.text import counted, one_line
from termchat.tables.cells import MONTHS
from termchat.tables.database import SqlTable, terms_of

_UNION = re.compile(r"\(SELECT \* FROM (\w+)(?: UNION ALL SELECT \* FROM \w+)+\)")
_PART_OF_A_YEAR = re.compile(
    rf"(?i)\b(?:{'|'.join(' '.join(MONTHS).split())}|week|month|quarter|half|q[1-4])\b"
)


def with_whole_series(query: str, question: str, tables: Sequence[SqlTable]) -> str:
    """Make a query on one table of a series read them all, unless the question picks among them.

    Tables are a series if their dates do not overlap, which rules out a copy or a second version.
    """
    for table in tables:
        series = _alike(table, tables)
        names = re.compile(rf"\b(?:FROM|JOIN) (?:{'|'.join(t.name for t in series)})\b", re.I)
        own = re.compile(rf"(?i)\b(FROM|JOIN) {table.name}\b( AS \w+| [a-z]\d?\b)?")
        if len(names.findall(query)) != len(own.findall(query)) or not _are_consecutive(series):
            continue
        dates = (rf"\b{column.name}\b" for column in table.columns if column.type == "DATE")
        undated = _PART_OF_A_YEAR.search(question) and not re.search("|".join(dates), query)
        if not (undated or _named(series, question)):
            ordered = [table, *(each for each in series if each != table)]
            union = " UNION ALL ".join(f"SELECT * FROM {each.name}" for each in ordered)
            query = own.sub(partial(_as_source, union, table.name), query)
    return query


def as_written(query: str) -> str:
    """Put one table in the place of a whole series again, for a follow-up to build on."""
    return re.sub(r"\b(\w+) AS \1\b", r"\1", _UNION.sub(r"\1", query))


def doubts(read: Sequence[SqlTable], question: str, tables: Sequence[SqlTable]) -> Iterator[str]:
    """Yield the reasons why a result may be from too few rows, or from too many."""
    for table in read:
        if table.second_header:
            yield (
                f'"{one_line(table.second_header, 60)}" in {table.name} seems to head a second '
                "table, whose rows were counted too. Give it a sheet or a file of its own."
            )
        alike = _alike(table, tables)
        meant = _named(alike, question) or alike
        if unread := [each.name for each in meant if each not in read]:
            yield (
                f"The result leaves out {counted(len(unread), 'table')} with the same columns: "
                f"{one_line(', '.join(unread), 80)}. To count them too, put the rows in one file."
            )


def _as_source(union: str, name: str, found: re.Match[str]) -> str:
    return f"{found[1]} ({union}){found[2] or f' AS {name}'}"


def _alike(table: SqlTable, tables: Sequence[SqlTable]) -> list[SqlTable]:
    names = [column.name for column in table.columns]
    return [each for each in tables if [column.name for column in each.columns] == names]


def _are_consecutive(tables: Sequence[SqlTable]) -> bool:
    periods = sorted(table.period for table in tables)
    return len(periods) > 1 and all(periods) and all(a[1] < b[0] for a, b in pairwise(periods))


def _named(tables: Sequence[SqlTable], question: str) -> list[SqlTable]:
    """List the tables that a question names by a word which not all of their names have."""
    names = [set(terms_of(table.name)) for table in tables]
    words = set(terms_of(question)).difference(set.intersection(*names) if names else ())
    return [table for table, name in zip(tables, names, strict=True) if name & words]
