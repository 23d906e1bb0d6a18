"""Tables as people save them give the values of a clean one."""

import csv
import io
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.passages import Section
from termchat.media.formats.result import Extracted
from termchat.media.sections import sections_from
from termchat.system.cache import Cache
from termchat.tables.cells import parse
from termchat.tables.columns import stated_conventions
from termchat.tables.database import open_database
from termchat.tables.grids import has_long_table, header_above, is_table, read_grids
from tests.media.test_sheets import extracted, workbook

CLEAN = "Day,Item,Amount\n2026-01-02,Tea,1234.5\n2026-01-20,Jam,-12\n2026-03-04,Tea,7.25\n"
ROWS = [("2026-01-02", "Tea", 1234.5), ("2026-01-20", "Jam", -12), ("2026-03-04", "Tea", 7.25)]
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def load(text, name="t.csv", said=""):
    sections, stated = [Section(name, "", text, 1)], stated_conventions([said])
    return open_database(sections, stated, "key", Cache(None), "", lambda _: None)


def rows(text, **options):
    return load(text, **options).run("SELECT * FROM t").rows


def columns(text):
    return {column.name: column for column in load(text).tables[0].columns}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Day;Item;Amount\n2.1.2026;Tea;1.234,50 €\n20.1.2026;Jam;-12,00 €\n4.3.26;Tea;7,25 €\n",
        'Day,Item,Amount\n1/2/2026,Tea,"$1,234.50"\n1/20/2026,Jam,($12)\n3/4/2026,Tea,$7.25\n',
        "Day;Item;Amount\n02/01/2026;Tea;1 234,5\n20/01/2026;Jam;12-\n04/03/2026;Tea;7,25\n",
        'Day,Item,Amount\n"Jan 2nd, 2026",Tea,1234.5\n20-Jan-26,Jam,−12\n4. März 2026,Tea,7.25\n',
        CLEAN.replace(",", ";").replace("1234.5", "1\xa0234,50\xa0€").replace("7.25", "7,25"),
        CLEAN.replace("1234.5", "1\u202f234.5").replace("7.25", "\xa07.25\xa0"),
        "Takings,,\nPrinted:,2026-04-01,\n,,\n" + CLEAN,
        "Takings\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN + "Total,,1229.75\n",
        CLEAN + ",,1229.75\n",
        CLEAN + ",Grand total:,1229.75\n\nSource: the till\n",
        HEADER + LINES[0] + LINES[1] + "January total,,1222.5\n" + HEADER + LINES[2],
        "".join(LINES),
    ],
)
def test_a_table_as_people_save_it_has_the_clean_values(text):
    assert rows(text) == ROWS


def test_a_firm_that_is_called_total_is_no_total_row():
    assert rows(CLEAN + "2026-03-09,Total,50\n") == [*ROWS, ("2026-03-09", "Total", 50)]
    assert len(rows("Film,Seats\nAlien,4\nHeat,9\nUp,1\nTotal Recall,3\n")) == 4


def test_a_subtotal_is_left_out_and_a_row_that_only_looks_like_a_sum_is_kept():
    assert len(rows("Area,N\nEast,1\nEast,2\nEast Total,3\nWest,4\nWest Total,4\nTotal,7\n")) == 3
    assert len(rows("X,Y\n1,0\n2,1\n4,0\n9,1\n")) == 4


def test_headings_that_are_repeated_empty_or_keywords_get_names_of_their_own():
    text = "Order,Net (€),Net (€),,2026,\na,1,2,3,4,\nb,1,2,3,4,\nc,1,2,3,4,\n"
    assert list(columns(text)) == ["order_", "net", "net_2", "column_4", "column_2026"]


def test_a_header_of_two_rows_is_joined():
    text = ",2025,,2026,\nShop,In,Out,In,Out\na,1,2,3,4\nb,1,2,3,4\nc,5,6,7,8\n"
    assert [c.heading for c in columns(text).values()][1:] == [
        *("2025 In", "2025 Out", "2026 In", "2026 Out")
    ]


def test_percentages_durations_and_codes_keep_their_meaning():
    text = "Share,Hours,Opens,Zip\n15%,37:30,09:30,02871\n2.5 %,7:15,10:00,10115\n"
    assert rows(text) == [(15, 37.5, "09:30", "02871"), (2.5, 7.25, "10:00", "10115")]
    assert columns(text)["share"].unit == "%"


def test_what_a_sum_would_hide_is_remarked_on():
    found = columns("Item,Cost,Fee\n" + "a,$1,1\n" * 5 + "b,€2,soon\nc,€2,n/a\n")
    assert found["cost"].remark == "cost mixes $ and €."
    assert found["cost_currency"].examples == ("$", "€")
    assert found["fee"].remark == "Left out: 1 cell of fee with no number, such as 'soon'."


@pytest.mark.parametrize(
    ("cell", "said", "value"),
    [
        ("01/02/2026", "day first", "2026-02-01"),
        ("01/02/2026", "It is month-first.", "2026-01-02"),
        ("1.234", "decimal comma", 1234),
        ("1,234", "decimal comma", 1.234),
    ],
)
def test_an_ambiguous_column_is_not_guessed_until_the_user_says(cell, said, value):
    text = f"Item;Fact\na;{cell}\nb;{cell}\n"
    assert columns(text)["fact"].ambiguity.startswith(f"{cell} may be ")
    assert rows(text)[0] == ("a", cell)
    assert rows(text, said=said)[0] == ("a", value)


def test_another_column_settles_an_ambiguous_one():
    assert rows("A;B\n1.234;2,5\n2.000;3\n") == [(1234, 2.5), (2000, 3)]


def test_a_stray_quote_loses_no_row():
    assert [n for _, n in rows('Item,N\n"Big pipe,1\nsmall,2\n"12" pipe,3\n')] == [1, 2, 3]


def test_a_pipe_is_a_table_only_if_it_looks_like_one():
    assert is_table(Section("stdin", "", CLEAN, 1))
    assert not is_table(Section("stdin", "", "Roses are red, they say\nViolets, too\n", 1))
    assert not is_table(Section("a.py", "", CLEAN, 1))


def test_short_tables_with_one_header_make_a_long_one():
    assert has_long_table([Section(f"{n}.csv", "", CLEAN, 1) for n in range(12)])
    assert not has_long_table([Section("t.csv", "", f"{n}{CLEAN}", 1) for n in "abcdefghijkl"])


def test_the_header_goes_with_any_row_below_it():
    text = "Takings\n\n" + CLEAN
    assert header_above(Section("t.csv", "", text, 1), text.index("2026-03")) == HEADER
    assert header_above(Section("t.csv", "", text, 1), 0) == ""
    text = "Prose.\n\n| Item | N |\n| --- | --- |\n| a | 1 |\n| b | 2 |\n\nMore."
    assert header_above(Section("t.docx", "Fees", text), text.index("| b")) == "| Item | N |\n"
    assert header_above(Section("t.docx", "Fees", text), text.index("More")) == ""


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_read_in_any_spelling(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse(text).values[marks[1] == ","] == cents / 100


@given(st.dates(date(1950, 1, 1), date(2049, 12, 31)), st.data())
def test_a_date_is_read_in_any_spelling(day, data):
    spellings = ["%Y/%m/%d", "%d/%m/%y", "%d.%m.%Y", "%a, %d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00Z"]
    assert parse(day.strftime(data.draw(st.sampled_from(spellings)))).values[0] == str(day)


@given(st.lists(st.lists(st.text('a1,.;"\n-/ %(', max_size=6), max_size=4), max_size=6))
def test_any_file_loads_or_has_no_table(cells):
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows(cells)
    grids = read_grids(Section("t.csv", "", file.getvalue(), 1))
    for table in load(file.getvalue()).tables:
        assert table.rows in [len(grid.rows) for grid in grids]


def test_a_sheets_numbers_are_not_mistaken_for_those_typed_as_text_beside_them():
    data = workbook([["Real", "Typed", "Sum"], [1.234, "1.500", "1.234,5"], [2, "7", "3,5"]])
    sections = sections_from(Extracted([extracted(data)]), "t.xlsx")
    database = open_database(sections, {}, "key", Cache(None), "", lambda _: None)
    assert database.run("SELECT real, sum FROM t").rows == [(1.234, 1234.5), (2, 3.5)]
    assert database.tables[0].columns[1].ambiguity.startswith("1.500 may be 1.5 or 1500.")


def tables(text):
    database = load(text)
    return {t.name: database.run(f"SELECT * FROM {t.name}").rows for t in database.tables}


PAY = [("Wages", 900), ("Gift", 50)]
COSTS = [("Rent", 600), ("Food", 200), ("Bus", 40), ("Phone", 10)]
UNEVEN = "Wages,900,,Rent,600\nGift,50,,Food,200\nTotal,950,,Bus,40\n,,,Phone,10\n,,,Total,850\n"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Source,Pay,,Bill,Cost\n" + UNEVEN, {"t": PAY, "bill": COSTS}),
        ("Income,,,Costs,\nItem,Amount,,Item,Amount\n" + UNEVEN, {"income": PAY, "costs": COSTS}),
        (
            ",Item,Pay,,,Item,Cost\n,Wages,900,,,Rent,600\n,Gift,50,,,Food,200\n",
            {"t": PAY, "item": COSTS[:2]},
        ),
    ],
)
def test_tables_side_by_side_are_read_apart(text, wanted):
    assert tables(text) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "Name,Pay,,Team,Bonus\nAl,9,,Red,1\nBo,8,,Blue,2\nCy,7,,Red,3\n",
        "Name,Q1,Q2,,Q1,Q2\nAl,9,8,,1,2\nBo,8,7,,2,3\nCy,7,6,,,\n",
        "Name,Pay,,Prize,Bonus\nAl,9,,Cup,1\nBo,8,,,\nCy,7,,Mug,3\nDi,6,,,\n",
        "Name,Pay,,Note\nAl,9,,New\nBo,8,,Away\nCy,7,,\n",
    ],
)
def test_an_empty_column_within_a_table_does_not_part_it(text):
    assert [len(rows) for rows in tables(text).values()] == [text.count("\n") - 1]
