import gzip
import hashlib
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.core.message import Usage
from termchat.store.importing.sources import load_source
from termchat.store.importing.tree import join_steps
from tests.store.importing.exports import BLUE


@pytest.fixture
def database(tmp_path):
    """A copy of what the real program wrote, under a name that a URI must escape."""

    def unpack(name, *statements):
        path = tmp_path / "logs #1?.db"
        path.write_bytes(gzip.decompress(Path(__file__).with_name(f"{name}.db.gz").read_bytes()))
        with closing(sqlite3.connect(path)) as connection, connection:
            for statement in statements:
                connection.execute(statement)
        return path

    return unpack


@pytest.mark.parametrize("age", ["old", "new"])
def test_both_of_llms_layouts_give_the_same_conversations(imports, database, age):
    report = imports.run(database("llm"))
    tides = imports.chat(f"Tides, {age}")
    assert imports.texts(f"Tides, {age}")[1:] == [
        "Reply to 2 — café",
        "And tomorrow?",
        "Reply to 4 — café",
    ]
    reply = tides.branch()[1]
    assert (tides.system, reply.model, reply.usage) == ("Be brief.", "harbour", Usage(11, 0, 5))
    assert tides.created.replace(second=0, microsecond=0) == datetime(
        2026, 12, 25, 17, 38, tzinfo=UTC
    )
    notes, pictures = (imports.chat(f"{name}, {age}").messages[1] for name in ("Notes", "Pictures"))
    assert (notes.text, imports.files(notes)) == (
        f"Notes, {age}",
        {"notes.txt": b"The pier is closed.\n"},
    )
    assert [(f.name, bool(f.path)) for f in pictures.images] == [
        ("attachment.png", True),
        ("blue.png", False),
    ]
    assert imports.texts(f"Tools, {age}") == [f"Tools, {age}", "Reply to 3 — café"]
    lost = {loss.name for title, loss in report.losses if title.endswith(age)}
    assert (report.added, lost) == (9, {"blue.png", "llm_version"})


def test_a_conversation_that_spans_an_upgrade_of_llm_holds_each_message_once(imports, database):
    assert imports.run(database("llm-old")).added == 5
    report = imports.run(database("llm"))
    assert (report.added, report.extended, report.unchanged) == (4, 1, 4)
    assert imports.texts("Begun")[::2] == ["Begun before the upgrade", "Ended after it"]
    assert len(imports.chat("Begun").messages) == 4


def test_a_file_that_llm_names_is_taken_only_if_it_is_the_one_that_was_sent(
    imports, database, tmp_path
):
    path = database("llm", f"UPDATE attachments SET path = '{tmp_path}/b.png' WHERE path NOT NULL")
    (tmp_path / "b.png").write_bytes(BLUE)
    assert any("no longer the file" in loss.reason for _, loss in imports.run(path).losses)
    digest = hashlib.sha256(BLUE).hexdigest()
    with closing(sqlite3.connect(path)) as connection, connection:
        [(old,)] = connection.execute("SELECT id FROM attachments WHERE path NOT NULL")
        connection.execute("UPDATE attachments SET id = ? WHERE id = ?", [digest, old])
        connection.execute("UPDATE parts SET payload = replace(payload, ?, ?)", [old, digest])
    imports.run(path)
    assert imports.files(imports.chat("Pictures, new").messages[1])["b.png"] == BLUE


def test_oterm_keeps_its_settings_and_the_places_of_its_images(imports, database):
    report = imports.run(database("oterm"))
    chat = imports.chat("Tides")
    assert imports.texts("Tides")[::2] == ["When is high tide?", "[img-0] What is this?"]
    assert imports.files(chat.messages[3])["image-1.png"].startswith(b"\x89PNG")
    assert (chat.system, chat.sampling) == ("Be brief.", {"temperature": 0.2})
    assert [loss.name for _, loss in report.losses] == ["Never used"]


def test_a_reply_that_oterm_replaced_becomes_a_branch_and_another_machines_chat_is_new(
    imports, database
):
    imports.run(database("oterm"))
    imports.run(database("oterm", "UPDATE message SET text = '<think>Hm</think> So' WHERE id = 4"))
    chat = imports.chat("Tides")
    assert (chat.children()[3], chat.messages[5].thinking, chat.messages[5].text) == (
        [4, 5],
        "Hm",
        "So",
    )
    assert imports.run(database("oterm", "UPDATE message SET text = 'Hi' WHERE id = 1")).added == 1


@pytest.mark.parametrize("name", ["llm", "oterm"])
def test_a_database_is_left_as_it_was_and_a_second_import_adds_nothing(imports, database, name):
    before = (path := database(name)).read_bytes()
    added, stored = imports.run(path).added, imports.stored()
    assert (imports.run(path).unchanged, imports.stored()) == (added, stored)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_what_a_running_program_has_only_in_its_log_is_read_but_not_written_back(imports, database):
    with closing(sqlite3.connect(path := database("oterm"), isolation_level=None)) as running:
        running.execute("PRAGMA journal_mode = WAL")
        running.execute("UPDATE chat SET name = 'Renamed' WHERE id = 2")
        before = path.read_bytes()
        imports.run(path)
        assert imports.texts("Renamed") and path.read_bytes() == before


def test_a_damaged_or_foreign_database_is_refused_and_its_views_are_not_run(imports, database):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i, i, i FROM n"
    view = f"CREATE VIEW message(chat_id, author, text) AS {endless}"
    with pytest.raises(TermchatError, match="some other database"):
        imports.run(database("oterm", "DROP TABLE message", view))
    (path := database("llm")).write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(TermchatError, match="malformed"):
        imports.run(path)
    assert not imports.stored()


COLUMNS = {
    "llm": {
        "responses": "prompt system conversation_id options_json input_tokens datetime_utc",
        "messages": "parent_hash role",
        "parts": "type text payload",
        "turns": "thread_id tip_message_hash options_json",
        "attachments": "path url content",
        "fragments": "content source",
    },
    "oterm": {"chat": "name system parameters", "message": "images"},
}
CELLS = [(n, t, c) for n, tables in COLUMNS.items() for t, cs in tables.items() for c in cs.split()]
VALUES = [
    "NULL",
    "-1",
    "x'ff00'",
    "''",
    "'[1]'",
    """'{"text_ref": [{"fragment": 9}, 2]}'""",
    "'user'",
]


@settings(max_examples=60)
@given(st.sampled_from(CELLS), st.sampled_from(VALUES))
def test_any_value_in_any_column_is_survived(imports, database, cell, value):
    for path in imports.stored():
        path.unlink()
    name, table, column = cell
    report = imports.run(database(name, f'UPDATE {table} SET "{column}" = {value} WHERE rowid % 2'))
    assert [s.problem for s in imports.library.summaries()] == [""] * report.added != []


def test_messages_that_are_their_own_ancestors_are_all_brought(database):
    circle = "UPDATE messages SET parent_hash = hash"
    texts = [
        m.text
        for c in load_source(database("llm", circle))
        for m in join_steps(c).messages.values()
    ]
    assert texts.count("Reply to 4 — café") == 2
