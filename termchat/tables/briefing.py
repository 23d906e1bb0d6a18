"""Tells a model what it needs to write a query: the tables, and the values in a question."""

import re
from collections.abc import Iterator, Sequence

from termchat.tables.cells import MONTHS
from termchat.tables.columns import SqlColumn
from termchat.tables.database import Mention, SqlTable, terms_of

_MOST_TABLES = 6
_MOST_CONDITIONS = 6
_COLUMNS_IN_AN_OVERVIEW = 12
_MONTH_NAMES = [names.split()[0] for names in MONTHS]
_PERIOD = re.compile(
    rf"(?i)\b(?:(?!may (?:i|we|you)\b)({'|'.join(_MONTH_NAMES)}),? ?(?:of )?)?((?:19|20)\d\d)?\b"
)
_TASK = "Write one SQLite query that answers the user's question. Reply with the query only."


def relevance(table: SqlTable, question: str, mentions: Sequence[Mention]) -> int:
    """Count the words of a question that name a table, a column of it or one of its values."""
    names = terms_of(" ".join([table.name, *(column.name for column in table.columns)]))
    values = {each.term for each in mentions if each.table == table.name and each.value}
    return len({word for word in terms_of(question) if word in names and len(word) > 2} | values)


def likeliest(
    tables: Sequence[SqlTable], question: str, mentions: Sequence[Mention]
) -> list[SqlTable]:
    """Choose as many tables as a model is shown. They keep their order, for the prefix's sake."""
    best = sorted(tables, key=lambda table: relevance(table, question, mentions))
    return [table for table in tables if table in best[-_MOST_TABLES:]]


def instructions(tables: Sequence[SqlTable]) -> str:
    examples = _examples(max(tables, key=lambda table: table.rows))
    shown = (f"Question: {question}\n{query};" for question, query in examples)
    return "\n\n".join([*map(_definition, tables), _TASK, *shown])


def request(question: str, tables: Sequence[SqlTable], mentions: Sequence[Mention]) -> str:
    """Add to a question how its words are spelled in the tables."""
    names = {table.name for table in tables}
    own = [each for each in mentions if each.table in names]
    exact = {each.term for each in own if each.value}
    conditions = [
        f"{each.column} = {_quoted(each.value)}"
        if each.value
        else f"{each.column} LIKE '%{each.term}%'"
        for each in own
        if each.value or each.term not in exact
    ]
    found = list(dict.fromkeys([*_periods(question, tables), *conditions]))
    return _hinted(question, found[:_MOST_CONDITIONS])


def overview(table: SqlTable) -> str:
    """Write the query that stands for a summary of a table."""
    items = ["count(*) AS rows_in_all"]
    for column in table.columns[:_COLUMNS_IN_AN_OVERVIEW]:
        functions = ("min", "max", "avg") if column.type != "DATE" else ("min", "max")
        if column.type == "TEXT":
            items.append(f"count(DISTINCT {column.name})")
        elif not column.ambiguity:
            items += (f"{function}({column.name})" for function in functions)
    return f"SELECT {', '.join(items)} FROM {table.name}"


def _hinted(question: str, conditions: Sequence[str]) -> str:
    return f"{question}\nHint: {', '.join(conditions)}" if conditions else question


def _definition(table: SqlTable) -> str:
    lines = [f"  {c.name} {c.type}, -- {_comment(c)}" for c in table.columns]
    return "\n".join([f"CREATE TABLE {table.name} (", *lines, ");"])


def _comment(column: SqlColumn) -> str:
    shown = map(_quoted if column.type in ("TEXT", "DATE") else str, column.examples)
    unit = f"in {column.unit}, " if column.unit else ""
    return f"{unit}{'one of' if column.complete else 'such as'} {', '.join(shown)}"


def _examples(table: SqlTable) -> Iterator[tuple[str, str]]:
    """Show on the table's own columns how rows are summed and counted.

    Without that, a small model takes each row for a total.
    """
    amounts = [c.name for c in table.columns if c.type in ("INTEGER", "REAL")]
    groups = [c for c in table.columns if c.type == "TEXT" and c.examples and not c.unique]
    if not (amounts and groups):
        return
    amount, group, value = amounts[-1], groups[0].name, groups[0].examples[0]
    condition = f"{group} = {_quoted(value)}"
    question = _hinted(f"How much {amount} for {value}?", [condition])
    yield question, f"SELECT SUM({amount}) FROM {table.name} WHERE {condition}"
    yield "How many rows are there?", f"SELECT COUNT(*) FROM {table.name}"
    each = f"SELECT {group}, SUM({amount}) FROM {table.name} GROUP BY {group}"
    yield f"Which {group} has the most {amount}?", f"{each} ORDER BY SUM({amount}) DESC LIMIT 1"


def _periods(question: str, tables: Sequence[SqlTable]) -> Iterator[str]:
    """Yield the conditions for the months and years that a question names."""
    dates = [c.name for table in tables for c in table.columns if c.type == "DATE"]
    named = [name for name in dates if set(terms_of(name)) & set(terms_of(question))]
    for name in (named or dates)[:1]:
        for month, year in _PERIOD.findall(question):
            number = f"{_MONTH_NAMES.index(month.lower()) + 1:02}" if month else ""
            parts = {code: value for code, value in (("%Y", year), ("%m", number)) if value}
            if parts:
                yield f"strftime('{'-'.join(parts)}', {name}) = '{'-'.join(parts.values())}'"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
