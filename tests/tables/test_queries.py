"""What a model's query may do, and how its result is written."""

import pytest

from termchat.core.errors import StoppedError
from termchat.tables import confinement
from termchat.tables.briefing import request
from termchat.tables.confinement import QueryError
from termchat.tables.queries import check_types, query_in, source_text, with_dates_in_order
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


STAFF = "Name,Joined,Pay\nBo,2019-05-01,30\nAl,2011-02-03,20\nCy,2024-07-09,10\n"
FIRST, LAST = (f"SELECT name FROM t ORDER BY joined{way} LIMIT 1" for way in ("", " DESC"))


@pytest.mark.parametrize(
    ("question", "query", "answer"),
    [
        ("Who's been a member the longest?", LAST, "Al"),
        ("Who is our OLDEST member?", LAST, "Al"),
        ("Who joined earliest?", FIRST, "Al"),
        ("Who is the second oldest member?", f"{LAST} OFFSET 1", "Bo"),
        ("Who is the oldest member?", "SELECT name, max(t.joined) FROM t", "Al"),
        ("Who joined most recently?", FIRST, "Cy"),
        ("Who is newest?", "SELECT name FROM t WHERE joined = (SELECT MIN(joined) FROM t)", "Cy"),
    ],
)
def test_the_end_of_the_dates_that_was_asked_for_is_taken(question, query, answer):
    database = load(STAFF)
    assert database.run(with_dates_in_order(query, question, database.tables)).rows[0][0] == answer


@pytest.mark.parametrize(
    ("question", "query"),
    [
        ("Whose contract runs the longest?", LAST),
        ("Who are the oldest and the newest?", LAST),
        ("Whom did the oldest member invite last?", LAST),
        ("Who joined in May at the latest?", FIRST),
        ("Who is the oldest?", "SELECT name FROM t ORDER BY pay DESC LIMIT 1"),
        ("How far back is the oldest?", "SELECT MIN(joined), MAX(joined) FROM t"),
        ("Who has been away longest?", "SELECT name FROM t GROUP BY name ORDER BY MAX(joined)"),
    ],
)
def test_an_order_that_the_question_does_not_settle_is_kept(question, query):
    assert with_dates_in_order(query, question, load(STAFF).tables) == query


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
