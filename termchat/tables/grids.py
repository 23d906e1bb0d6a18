"""Finds the header and the rows of data in a CSV file or a sheet."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, dropwhile, groupby, islice, pairwise, zip_longest
from pathlib import PurePath

from termchat.core.passages import Section
from termchat.tables.cells import is_blank, parse

Row = Sequence[str]
SHEET = "sheet "
_SCREENFUL = 24
_DELIMITERS = "\t;|,"  # on a tie the first wins: commas may be decimal ones
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 60, 2**16
_LONGEST_HEADING = 60
_ROUNDING = 1e-4
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"(?:\|[ :]*---+[ :]*)+\|")
_DIGIT = re.compile(r"\d")
_YEAR = re.compile(r"(?:19|20)\d\d")
_TOTAL_WORDS = (
    r"(?:(?:grand|sub)[- ]?)?total[se]?|sum|average|mean|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    r"|totaal|totalt|summa|suma|somme|razem|toplam|итого|всего|合計|合计|总计|小計|합계"
)
_TOTAL = re.compile(rf"(?i)\b(?:{_TOTAL_WORDS})\b")


@dataclass(frozen=True)
class CellGrid:
    """A table's cells as text. Every row is as long as the header."""

    header: Row
    rows: Sequence[Row]
    delimiter: str
    """Empty for a sheet."""
    overlong: int
    """How many rows had more cells than the header."""
    title: str
    """The lone cell above the header, where tables stand side by side."""


def is_table(section: Section) -> bool:
    return _is_sheet(section) or bool(_delimiter(section))


def has_long_table(sections: Sequence[Section]) -> bool:
    """Tell whether a table is more than a screenful. Those with one header count together."""
    lines = Counter[str | int]()
    for number, section in enumerate(filter(is_table, sections)):
        header = header_above(section, min(len(section.text) - 1, _SAMPLE_CHARACTERS)) or number
        lines[header] += section.text.count("\n", 0, _SAMPLE_CHARACTERS * 16)
        if lines[header] > _SCREENFUL:
            return True
    return False


def read_grids(section: Section) -> list[CellGrid]:
    """Read the tables that have data, without their titles, totals, footnotes and empty rows."""
    delimiter = _delimiter(section)
    text = unicodedata.normalize("NFC", section.exact or section.text).replace("\xa0", " ")
    runs = groupby(_rows(text, delimiter), lambda row: any(map(_is_filled, row)))
    tables = _tables_among([list(rows) for filled, rows in runs if filled])
    grids = (
        _grid(rows, delimiter, titled=len(sides) > 1)
        for sides in (list(_side_by_side(rows)) for rows in tables)
        for rows in sides
    )
    return list(filter(None, grids))


def _tables_among(blocks: list[list[list[str]]]) -> list[list[list[str]]]:
    """Join the blocks that empty rows part, unless they head their figures differently."""
    tables: list[list[list[str]]] = []
    headings: set[str] = set()
    for block in blocks:
        own = _headings_of_values(block[:_SAMPLE_ROWS]) if len(blocks) > 1 else set()
        if not tables or (headings and own and not (own <= headings or own >= headings)):
            tables.append([])
        tables[-1] += block
        headings = own or headings
    return tables


def _side_by_side(rows: list[list[str]]) -> Iterator[list[list[str]]]:
    """Part the rows at each empty column that has a table of its own on both sides."""
    width = max(map(len, rows[:_SAMPLE_ROWS]))
    empty = [not any(row[n] for row in rows if n < len(row)) for n in range(width)]
    gaps = [n for n in range(1, width - 1) if empty[n] and not empty[n + 1]]
    start = 0
    for gap, stop in pairwise([*gaps, width]):
        left = _columns(rows, start, gap)
        if _are_apart(left, _columns(rows, gap + 1, stop)):
            yield list(left.values())
            start = gap + 1
    yield list(_columns(rows, start, None).values()) if start else rows


def _columns(rows: list[list[str]], start: int, stop: int | None) -> dict[int, list[str]]:
    """Return some columns' cells by the number of their row, where there are any."""
    return {n: cells for n, row in enumerate(rows) if any(cells := row[start:stop])}


def _are_apart(left: dict[int, list[str]], right: dict[int, list[str]]) -> bool:
    """Tell two tables from one with a spacer, whose right side has no labels or rows of its own."""
    samples = [list(islice(side.values(), _SAMPLE_ROWS)) for side in (left, right)]
    if not all(map(_headings_of_values, samples)):
        return False
    first, second = (_grid(rows, "") for rows in samples)
    if not (first and second) or _amounts(second.rows, 0) or not all(r[0] for r in second.rows):
        return False
    unbroken = all(len(side) > max(side) - min(side) for side in (left, right))
    return second.header[0] in first.header or (unbroken and max(left) != max(right))


def _headings_of_values(rows: Sequence[Row]) -> set[str]:
    """Name the columns of numbers or of dates, if the rows start with a header, below any title."""
    header, *body = list(dropwhile(lambda row: sum(map(bool, row)) < 2, rows)) or [()]
    words = [cell for cell in header if cell]
    if len(body) < 2 or not _are_words(words) or any(map(is_blank, words)):
        return set()
    headings = set()
    for heading, *cells in zip_longest(header, *body, fillvalue=""):
        kinds = Counter(parse(cell).kind for cell in cells if not is_blank(cell))
        if heading and any(3 * n > 2 * len(body) for kind, n in kinds.items() if kind != "text"):
            headings.add(heading.casefold())
    return headings


def _grid(rows: list[list[str]], delimiter: str, *, titled: bool = False) -> CellGrid | None:
    start, stop = _header_span(rows[:_SAMPLE_ROWS])
    header, headings = _merged(rows[start:stop]), rows[start:stop]
    body: list[Row] = [row for row in rows[stop:] if row not in headings]
    width = max(len(header), Counter(map(len, body)).most_common(1)[0][0] if body else 0)
    overlong = sum(any(row[width:]) for row in body)
    body = _without_totals([row if len(row) == width else _sized(row, width) for row in body])
    above = list(filter(None, rows[start - 1])) if start and titled else []
    title = above[0] if len(above) == 1 else ""
    return CellGrid(_sized(header, width), body, delimiter, overlong, title) if body else None


def second_header(grid: CellGrid) -> str:
    """Return a row of new words that stands where the others have values, or else nothing."""
    columns = _value_columns(grid.rows[:_SAMPLE_ROWS]) or _value_columns(grid.rows[:2])
    counts = Counter(row[0] for row in grid.rows)
    for row in grid.rows[:-1]:
        if counts[row[0]] == 1 and not _DIGIT.search("".join(row)):
            words = [cell for cell in row if not is_blank(cell)]
            if len(set(words)) == len(words) > 1 and any(row[n] in words for n in columns):
                return ", ".join(words)
    return ""


def header_above(section: Section, start: int) -> str:
    """Return the header's lines for text that starts below them in a table, or else nothing.

    That covers the Markdown tables of any document.
    """
    text, delimiter = section.text, _delimiter(section)
    if not (delimiter or text.startswith("| ", text.rfind("\n", 0, start) + 1)):
        return ""
    top = 0 if delimiter else text.rfind("\n\n", 0, start) + 1
    lines = text[top : top + _SAMPLE_CHARACTERS].split("\n")[:_SAMPLE_ROWS]
    if not delimiter and not any(map(_RULE.fullmatch, lines)):
        return ""
    ends = list(accumulate(len(line) + 1 for line in lines))
    rows = {n: row for n, line in enumerate(lines) for row in _rows(line, delimiter)}
    numbers = [n for n, row in rows.items() if any(map(_is_filled, row))]
    if not numbers:
        return ""
    above = numbers[slice(*_header_span([rows[n] for n in numbers]))]
    return "".join(lines[n] + "\n" for n in above if top + ends[n] <= start)


def _is_sheet(section: Section) -> bool:
    return section.where.startswith(SHEET) and section.text.startswith("## Sheet: ")


def _delimiter(section: Section) -> str:
    """Choose the one that gives most rows one length: all rows, if the file is not named so."""
    suffix = PurePath(section.name).suffix.lower()
    named = suffix in (".csv", ".tsv", ".tab")
    if section.where or not (named or suffix in ("", ".txt")):
        return ""
    best, chosen = 0, "," * named
    for delimiter in _DELIMITERS:
        sample = _rows(section.text[:_SAMPLE_CHARACTERS], delimiter)
        rows = list(islice(filter(any, sample), _SAMPLE_ROWS))
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(lengths.values(), default=0)
        if alike > max(best, len(rows) // 3) and (named or (alike == len(rows) and _is_data(rows))):
            best, chosen = alike, delimiter
    return chosen


def _is_data(rows: Sequence[Row]) -> bool:
    """Tell a table from a log or a poem, whose lines may also have one comma each."""
    headed = all(0 < len(cell) <= _LONGEST_HEADING and not _is_value(cell) for cell in rows[0])
    return headed and bool(_value_columns(rows))


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    return _csv_rows(text, delimiter) if delimiter else markdown_rows(text)


def markdown_rows(text: str) -> Iterator[list[str]]:
    for line in text.split("\n"):
        if line.startswith("| ") and not _RULE.fullmatch(line):
            yield [cell.strip().replace("\\|", "|") for cell in _CELL_EDGE.split(line)[1:-1]]


def _csv_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    lines = io.StringIO(text.replace("\0", ""))
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader = read(lines, strict=True)
    while True:
        start = lines.tell()
        try:
            if (row := next(reader, None)) is None:
                return
        except csv.Error:  # a stray quote must not swallow the lines after it
            lines.seek(start)
            line = lines.readline()
            closed = line.count('"') % 2 == 0 and len(line) < csv.field_size_limit()
            row = next(read([line])) if closed else line.split(delimiter)
        yield [cell.strip() for cell in row]


def _is_filled(cell: str) -> bool:
    return bool(cell.strip("-=_"))


def _is_value(cell: str) -> bool:
    return parse(cell).kind != "text"


def _are_words(cells: Row) -> bool:
    """Tell whether cells could all be headings, as a year can."""
    return all(_YEAR.fullmatch(cell) or not _is_value(cell) for cell in cells)


def _value_columns(rows: Sequence[Row]) -> list[int]:
    """List the columns that hold numbers or dates, judging by the later rows."""
    columns = zip_longest(*rows[len(rows) // 2 :], fillvalue="")
    cells = ([cell for cell in column if not is_blank(cell)] for column in columns)
    return [n for n, column in enumerate(cells) if 2 * sum(map(_is_value, column)) > len(column)]


def _header_span(rows: Sequence[Row]) -> tuple[int, int]:
    """Find the header among the first rows: it has words where the later rows have values."""
    columns = _value_columns(rows)
    values = [[row[n] for n in columns if n < len(row) and not is_blank(row[n])] for row in rows]
    words = [sum(_are_words([cell]) for cell in v) for v in values]
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(rows) // 2]
    full = [n for n, count in enumerate(filled) if 2 * count > usual]
    early = [n for n in full if n <= len(rows) // 2 and 2 * words[n] > len(values[n])]
    if not early:  # the table is all words, or dates head its columns, or it has no header
        first = next(n for n in full if filled[n] >= usual)
        kinds = [[parse(cell).kind for cell in v] for v in (values[first], values[len(rows) // 2])]
        return first, first + (not columns or kinds[0] != kinds[1])
    texts = [n for n in early if not any(map(_is_value, values[n]))]
    start = max(texts or early, key=lambda n: (words[n], filled[n]))
    if start and 1 < filled[start - 1] < filled[start] and _are_words(rows[start - 1]):
        groups = rows[start - 1]
        repeats = len(set(rows[start])) < len(rows[start]) or not all(rows[start])
        start -= repeats and len(groups) == len(rows[start])
    stop = start + 1
    while (
        stop < min(start + 2, len(rows) - 1) and values[stop] and words[stop] == len(values[stop])
    ):
        if any(map(_is_value, rows[stop])) or (len(values[stop]) == 1 and filled[stop] >= usual):
            break  # a row of data, with a word in place of a number
        stop += 1
    return start, stop


def _merged(headings: Sequence[Row]) -> Row:
    """Join a header of two rows. A heading above an empty one spans the columns after it."""
    if len(headings) < 2:
        return headings[0] if headings else []
    groups: Iterator[str] = accumulate(headings[0], lambda group, cell: cell or group)
    pairs = zip_longest(groups, headings[1], fillvalue="")
    return [" ".join(dict.fromkeys(pair)).strip() for pair in pairs]


def _sized(row: Row, width: int) -> Row:
    return [*row, *[""] * width][:width]


def _without_totals(rows: list[Row]) -> list[Row]:
    """Drop the rows that sum others up, and the notes under them.

    A row with other text beside the word is kept, since a firm may be called Total.
    """
    numbers = {n for n in _value_columns(rows[:_SAMPLE_ROWS]) if _amounts(rows[:_SAMPLE_ROWS], n)}
    labels = [n for n in range(len(rows[0]) if rows else 0) if n not in numbers]
    groups = {"", *(row[n] for n in labels[:1] for row in rows)}

    def is_total(row: Row) -> bool:
        words = [row[n] for n in labels if row[n]] or [cell for cell in row[:1] if cell]
        if len(words) != 1 or not _TOTAL.search(words[0]):
            return False
        return len(labels) > 1 or _TOTAL.sub("", words[0]).strip(" :*()-") in groups

    while numbers and rows and sum(map(bool, rows[-1])) == 1 < len(rows[-1]) - 1 and rows[-1][0]:
        rows = rows[:-1]
    kept = [row for row in rows if not is_total(row)] if numbers else rows
    words = " ".join(kept[-1][n] for n in labels).strip() if len(kept) > 2 else "data"
    if not words or _TOTAL.search(words):
        sums = [
            math.isclose(last, sum(_amounts(kept[:-1], n)), rel_tol=_ROUNDING)
            for n in numbers
            for last in _amounts(kept[-1:], n)
            if last
        ]
        if any(sums) and (labels or all(sums)):
            return kept[:-1]
    return kept


def _amounts(rows: Sequence[Row], column: int) -> list[float]:
    cells = (parse(row[column]).values for row in rows)
    values = (second if first is None else first for first, second in cells)
    return [value for value in values if isinstance(value, float)]
