"""What a model's query may do, and how its result is written."""

import pytest

from termchat.core.errors import StoppedError
from termchat.tables import confinement
from termchat.tables.briefing import request
from termchat.tables.confinement import QueryError
from termchat.tables.queries import check_types, query_in, source_text
from tests.tables.test_loading import CLEAN, ROWS, load

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "WITH a AS (SELECT 1) UPDATE t SET amount = 0",
        "SELECT * FROM t; DROP TABLE t",
        "ATTACH '{}' AS other",
        "VACUUM INTO '{}'",
        "PRAGMA table_info(t)",
        "SELECT * FROM t, pragma_database_list",
        "SELECT * FROM t, sqlite_master",
        "SELECT count(*) FROM t, _terms",
        "SELECT load_extension('{}') FROM t",
        "SELECT zeroblob(2e9) FROM t",
        "SELECT 1994",
    ],
)
def test_a_query_only_reads_the_attached_tables(query, tmp_path):
    database = load(CLEAN)
    with pytest.raises(QueryError):
        database.run(query.format(tmp_path / "made"))
    assert database.run("SELECT * FROM t").rows == ROWS
    assert not (tmp_path / "made").exists()


def test_a_query_has_a_limit_of_time(monkeypatch):
    monkeypatch.setattr(confinement, "MAX_SECONDS", 0.05)
    with pytest.raises(QueryError, match=r"limit of 0\.05 s"):
        load(CLEAN).run(ENDLESS + "SELECT count(*) FROM n, t")


def test_a_query_has_a_limit_of_memory(monkeypatch):
    monkeypatch.setattr(confinement, "MAX_MEMORY", 20 * 10**6)
    with pytest.raises(QueryError, match="limit of 20 MB"):
        load(CLEAN).run(ENDLESS + "SELECT randomblob(9999) FROM n, t ORDER BY 1")


def test_a_query_can_be_stopped():
    def stop():
        raise StoppedError

    with pytest.raises(StoppedError):
        load(CLEAN).run(ENDLESS + "SELECT count(*) FROM n, t", stop)


def test_a_long_result_says_how_much_is_left_out():
    database = load("N,Cost\n" + "".join(f"{n},€{n}.10\n" for n in range(1, 501)))
    result = database.run("SELECT cost FROM t")
    assert len(result.rows) == confinement.MAX_ROWS
    assert source_text("Q", result, database.tables, 2) == (
        "Q\n\n| cost |\n|---|\n| 1.1 |\n| 2.1 |\n\nThese are the first 2 of 500 rows. cost is in €."
    )


@pytest.mark.parametrize(
    ("reply", "query"),
    [
        ("SELECT a\nFROM t WHERE b = 'x;  y';", "SELECT a FROM t WHERE b = 'x;  y'"),
        ("I select it with this:\n```sql\nSELECT a -- all\nFROM t\n```\nDone.", "SELECT a FROM t"),
        ("SELECT sum(a)/count(*) FROM t", "SELECT sum(a) * 1.0 / count(*) FROM t"),
    ],
)
def test_the_query_is_taken_out_of_a_reply(reply, query):
    assert query_in(reply) == query


def test_text_is_not_summed():
    with pytest.raises(QueryError, match="item does not hold numbers"):
        check_types("SELECT SUM(t.item) FROM t", load(CLEAN).tables)


def test_a_question_is_told_how_the_table_spells_its_words():
    database, question = load(CLEAN), "Any teas in March 2026?"
    asked = request(question, database.tables, database.mentions(question))
    assert "item = 'Tea'" in asked
    assert "strftime('%Y-%m', day) = '2026-03'" in asked


def test_a_word_that_says_what_to_compute_is_no_hint():
    database = load("Note,N\nA total loss of the cargo at sea,1\nFine,2\n")
    assert [each.term for each in database.mentions("Total for the cargo?")] == ["cargo"]
