"""Makes a query that can be run from a model's reply, and a source from its result."""

import re
from collections.abc import Iterable, Iterator, Sequence

from termchat.core.text import one_line
from termchat.media.formats.result import paragraphs
from termchat.tables.columns import SqlColumn
from termchat.tables.confinement import QueryError, QueryResult
from termchat.tables.database import FILLERS, SqlTable, terms_of

_STRING = r"'(?:[^']|'')*+'"
_QUERY = re.compile(
    rf"(?i)\b(?:SELECT\b|WITH\s+(?:RECURSIVE\s+)?\w+[\w\s,()]*?\bAS\s*\()(?:{_STRING}|(?!```)[^;])*"
)
_FILTERED = re.compile(
    rf"(?i)(?P<head>[^']*? WHERE )(?P<conditions>(?:{_STRING}|[^'])+?)"
    r"(?P<rest>(?: (?:GROUP BY|ORDER BY|LIMIT) .*)?)"
)
_ONE_FIGURE = re.compile(
    r"(?i)\W*(?:how (?P<how>many|much)|what(?: is| was|'s))\b(?!.*\b(?:each|every|per|by)\b)"
)
_MEASURES = re.compile(
    r"(?i)\b(?:hour|day|dollar|euro|pound|kilo|lit[re]|met[re]|mile|ton)|\bk[gm]"
)
# What "has been here longest" has the earliest date, but what "runs longest" may end last.
_EARLIEST = r"\b(?:oldest|eldest|(?<!at the )earliest|(?:has|have|'s|'ve) been\b.*\blongest)\b"
_LATEST = r"\b(?:newest|youngest|(?<!at the )latest|most recent(?:ly)?)\b"
_FRAGMENT_WORDS = 2
_SHORT_LIST = 5
_LONGEST_CELL = 300
_EXACT_DIGITS = 10
_YEARS = range(1900, 2101)


def query_in(reply: str) -> str:
    """Take the query out of a reply, as one line. Without a grammar, words may surround it."""
    fenced = re.search(r"(?s)```(.*?)(?:```|$)", reply)
    if not (found := _QUERY.search(fenced[1] if fenced else reply)):
        raise QueryError("it is not a SELECT")
    query = re.sub(rf"({_STRING})|(?:\s|--.*)+", lambda each: each[1] or " ", found[0]).strip()
    # SQLite would round a share of two counts down to 0.
    return re.sub(r"(?i) ?(?<!\.0 )/ ?(?=(?:\( ?SELECT )?count\()", " * 1.0 / ", query)


def with_earlier_conditions(query: str, earlier: str, tables: Sequence[SqlTable]) -> str:
    """Keep the conditions that a follow-up says nothing of, which a small model tends to drop."""
    new, old = _FILTERED.fullmatch(query), _FILTERED.fullmatch(earlier)
    if not (new and old and new["head"].lower() == old["head"].lower()):
        return query
    if _words(f"{new['conditions']} {old['conditions']}") & {"or", "between", "select", "case"}:
        return query
    replaced = _words(new["conditions"]) & {c.name for table in tables for c in table.columns}
    conditions = re.findall(rf"(?i)(?:^| AND )((?:{_STRING}|(?! AND )[^'])+)", old["conditions"])
    kept = [each for each in conditions if replaced.isdisjoint(_words(each))]
    return new["head"] + " AND ".join([*kept, new["conditions"]]) + new["rest"]


def with_every_group(query: str, question: str) -> str:
    """Drop the `LIMIT 1` that a small model adds though a figure for each group was asked for."""
    grouped = re.fullmatch(r"(?i)(.* GROUP BY (?:\w+\.)?(\w+) (?:.* )?)LIMIT 1", query)
    asked = " ".join(re.findall(r"(?i)\b(?:each|every|per|by) (\w+)", question))
    if grouped and not set(terms_of(grouped[2])).isdisjoint(terms_of(asked)):
        return grouped[1].rstrip()
    return query


def with_dates_in_order(query: str, question: str, tables: Sequence[SqlTable]) -> str:
    """Take the end of a column of dates that was asked for. To a small model, oldest is largest."""
    question = question.lower()
    earliest, latest = (bool(re.search(each, question)) for each in (_EARLIEST, _LATEST))
    other_end = re.search(r"\blast\b" if earliest else r"\bfirst\b", question)
    dates = "|".join(c.name for _, c in named_columns(query, tables) if c.type == "DATE")
    if earliest == latest or other_end or not dates or "group" in _words(query):
        return query
    function, direction = ("MIN", "ASC") if earliest else ("MAX", "DESC")
    date = rf"(?:\w+\.)?(?:{dates})"
    end = rf"(?i)\b(?:M(?:IN|AX)(\({date}\))|(ORDER BY {date})(?: ASC| DESC)?(?= LIMIT ))"
    mended, count = re.subn(
        end, lambda m: function + m[1] if m[1] else f"{m[2]} {direction}", query
    )
    return mended if count == 1 else query


def asks_to_compute(question: str) -> bool:
    return bool(re.search(r"(?i)\b(?:total|sum|average|altogether|how (?:many|much))\b", question))


def is_fragment(question: str, tables: Sequence[SqlTable]) -> bool:
    """Tell whether a question only varies the one before it, as "and in March?" does."""
    words = re.findall(r"\w+", question.lower())
    fillers = [word in FILLERS for word in words]
    columns = terms_of(" ".join(column.name for table in tables for column in table.columns))
    in_english = fillers[:1] == [True] and fillers.count(False) <= _FRAGMENT_WORDS
    in_any_language = len(words) <= _FRAGMENT_WORDS + 1 and set(columns).isdisjoint(
        terms_of(question)
    )
    return (in_english or in_any_language) and not _ONE_FIGURE.match(question)


def with_joins(query: str, tables: Sequence[SqlTable]) -> str:
    """Join the tables whose columns a query uses without naming them, as a small model does."""
    words = _words(re.sub(r"(?i)\bAS \w+", "", query))
    named = [table for table in tables if re.search(_from(table), query)]
    if len(named) != 1 or "join" in words:
        return query
    known, joins = {column.name for column in named[0].columns}, ""
    for other in tables:
        own = {column.name for column in other.columns}
        if words & (own - known) and (link := _link(named[0], other)):
            known, joins = known | own, f"{joins} LEFT JOIN {other.name} {link}"
    return re.sub(_from(named[0]), lambda found: found[0] + joins, query)


def _from(table: SqlTable) -> str:
    return rf"(?i)\bFROM {table.name}\b(?: AS \w+| [a-z]\d?\b)?"


def _link(first: SqlTable, second: SqlTable) -> str:
    """Find the one column by which the rows of either table refer to those of the other."""
    for one, many in ((first, second), (second, first)):
        key = terms_of(f"{one.name} id")
        if any(column.name == "id" and column.unique for column in one.columns):
            for column in (each for each in many.columns if terms_of(each.name) == key):
                return f"ON {many.name}.{column.name} = {one.name}.id"
    pairs = ((a, b) for a in first.columns for b in second.columns if a.name == b.name != "id")
    keys = [a.name for a, b in pairs if (a.unique or b.unique) and a.type == b.type != "REAL"]
    return f"USING ({keys[0]})" if len(keys) == 1 else ""


def _words(query: str) -> set[str]:
    """List the words of a query that may be names of tables or columns."""
    return set(re.findall(r"\w+\b(?!\()", re.sub(_STRING, "", query).lower()))


def named_columns(query: str, tables: Sequence[SqlTable]) -> Iterator[tuple[SqlTable, SqlColumn]]:
    words = _words(query)
    return ((t, c) for t in tables if t.name in words for c in t.columns if c.name in words)


def check_types(query: str, tables: Sequence[SqlTable]) -> None:
    """Refuse a sum of text, for which SQLite takes whatever digits each cell starts with."""
    summed = re.findall(r"(?:sum|avg|total)\( ?(?:\w+\.)?(\w+) ?\)", query.lower())
    types = [(column.name, column.type) for _, column in named_columns(query, tables)]
    for name in summed:
        if {kind for each, kind in types if each == name} in ({"TEXT"}, {"DATE"}):
            raise QueryError(f"{name} does not hold numbers")


def check_repeat(query: str, earlier: str, question: str, tables: Sequence[SqlTable]) -> None:
    """Refuse the last query again for a question that names a column which it does not read."""
    if query.lower() != earlier.lower() or re.search(r"(?i)SELECT \*", query):
        return
    asked, used = set(terms_of(question)), _words(query)
    for column in (c for table in tables if table.name in used for c in table.columns):
        if column.name not in used and asked >= set(terms_of(column.name)):
            raise QueryError(f"the question is about {column.name}")


def check_shape(question: str, result: QueryResult) -> None:
    """Refuse a long list for a question that wants one figure, and money for a count of things."""
    if len(result.header) > 1 or not result.rows or not (asked := _ONE_FIGURE.match(question)):
        return
    value = result.rows[0][0]
    if result.count > _SHORT_LIST and (asked["how"] or isinstance(value, float)):
        raise QueryError(f"it gives {result.count} rows, not their SUM or COUNT")
    summed = re.fullmatch(r"(?i)sum\((\w+)\)", result.header[0])
    counting = (asked["how"] or "").lower() == "many" and not _MEASURES.search(question)
    unnamed = summed and set(terms_of(summed[1])).isdisjoint(terms_of(question))
    if counting and unnamed and isinstance(value, float) and value % 1:
        raise QueryError(f"{result.header[0]} is not a number of things; use an INTEGER column")


def source_text(query: str, result: QueryResult, tables: Sequence[SqlTable], rows: int) -> str:
    """Write a query, the first `rows` of its result, and what else a reader must know."""
    lines = [_line(result.header), "|---" * len(result.header) + "|"]
    whole = {c.name for table in tables for c in table.columns if c.type == "INTEGER"}
    ids = [heading in whole for heading in result.header]
    lines += (_line(map(_shown, row, ids)) for row in result.rows[:rows])
    read = {table for table, _ in result.columns_read}
    columns = [c for t in tables for c in t.columns if (t.name, c.name) in result.columns_read]
    remarks = [f"{column.name} is in {column.unit}." for column in columns if column.unit]
    remarks += [c.remark for c in columns] + [t.remark for t in tables if t.name in read]
    if (shown := len(result.rows[:rows])) < result.count:
        remarks.insert(0, f"These are the first {shown:,} of {result.count:,} rows.")
    if not result.count:
        remarks.insert(0, "No row matches.")
    return paragraphs(query, "\n".join(lines), " ".join(filter(None, remarks)))


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(one_line(c, _LONGEST_CELL).replace("|", "\\|") for c in cells) + " |"


def _shown(value: object, may_be_an_id: bool) -> str:
    """Round a quotient and the noise in a sum. Group the thousands, which a model does wrongly."""
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    if value % 1 and float(f"{value:.{_EXACT_DIGITS}g}") != float(f"{value:.13g}"):
        value = round(value, 2) if abs(value) >= 1 else float(f"{value:.3g}")
    value = float(f"{value:.13g}") if value % 1 else value
    return f"{value:.15g}" if may_be_an_id or value in _YEARS else f"{value:,.15g}"
