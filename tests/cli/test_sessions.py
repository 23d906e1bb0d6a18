import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from termchat.cli.sessions import sessions
from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.store.sessions.file import SessionFile
from tests.store.importing.exports import claude

HOSTILE = "Bonjour \x1b]0;title\x07 [bold] é"


def run(*arguments, command=sessions):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def ids(*arguments, **options):
    return [row["id"] for row in json.loads(run(*arguments, **options).stdout)]


def save(folder, name):
    chat = Conversation("In French")
    chat.add(0, Message.of("user", "Say hello"))
    chat.add(1, Message.of("assistant", HOSTILE))
    SessionFile(folder / f"{name}.toml").write(chat)


@pytest.fixture(autouse=True)
def saved(folders):
    save(folders.sessions, "french")


def test_the_list_shows_each_conversation_and_explains_a_bad_one(folders):
    (folders.sessions / "bad.toml").write_text("titel = 'x'")
    result = run()
    assert "In French (2 messages)" in result.stdout and "(does not open)" in result.stdout
    assert "bad.toml: titel looks misspelt" in result.stderr


def test_nothing_to_show_is_said_on_stderr(tmp_path):
    for arguments in (["--sessions", tmp_path], ["--trash"], ["search", "absent"]):
        result = run(*arguments)
        assert result.stderr and not result.stdout
    assert ids("--json", "--sessions", tmp_path) == []


def test_search_names_the_message():
    assert run("search", "say", "HELLO").stdout.splitlines()[1].split() == ["1", "Say", "hello"]
    for arguments in (["--json", "search", "bonjour"], ["search", "bonjour", "--json"]):
        [hit] = json.loads(run(*arguments).stdout)
        assert (hit["id"], hit["message_id"]) == ("french", 2)


def test_an_export_into_a_pipe_is_exact():
    assert HOSTILE in run("export", "french").stdout
    exported = json.loads(run("export", "french", "--format", "json").stdout)
    assert exported["messages"][1]["text"] == HOSTILE


@pytest.mark.parametrize("arguments", [["export", "french"], ["search", "bonjour"], ["--json"]])
def test_no_escape_sequence_reaches_a_terminal(arguments, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    sessions.main(arguments, standalone_mode=False)
    shown = capsys.readouterr().out
    assert "[bold]" in shown and "\x1b" not in shown and "\x07" not in shown


def test_rename_trash_restore_and_delete_for_good():
    run("rename", "french", "A", "greeting")
    run("rm", "greeting")
    assert (ids("--json"), ids("--json", "--trash")) == ([], ["french"])
    run("restore", "greeting")
    assert (ids("--json"), ids("--json", "--trash")) == (["french"], [])
    run("rm", "--forever", "greeting")
    assert (ids("--json"), ids("--json", "--trash")) == ([], [])


def test_the_folder_can_be_named_at_any_level(tmp_path):
    save(tmp_path, "elsewhere")
    option = click.Option(["--sessions"], type=click.Path(path_type=Path))
    root = click.Group(commands=[sessions], params=[option])
    assert ids("--sessions", tmp_path, "sessions", "--json", command=root) == ["elsewhere"]
    assert ids("--sessions", tmp_path, "--json") == ["elsewhere"]
    assert ids("search", "hello", "--sessions", tmp_path, "--json") == ["elsewhere"]


def test_a_broken_config_does_not_hide_the_conversations(folders):
    folders.config_file.write_text("[[")
    result = run()
    assert "In French" in result.stdout and "config.toml" in result.stderr


def test_an_unknown_conversation_is_an_expected_error():
    with pytest.raises(TermchatError, match='No conversation matches "german"'):
        run("export", "german")


def test_words_come_in_any_order_only_when_asked_for():
    assert "--words takes them in any order" in run("search", "hello", "bonjour").stderr
    assert ids("search", "--words", "hello", "bonjour", "--json") == ["french"]
    assert ids("search", "--words", '"hello say"', "--json") == []


def test_pins_lead_the_list_and_tags_filter_it(folders):
    save(folders.sessions, "newer")
    run("pin", "french")
    assert run("tag", "french", "Work,", "#home").stdout == "french has #work #home.\n"
    assert "★ In French #work #home" in run().stdout.splitlines()[0]
    assert ids("--json", "--tag", "#Work") == ["french"]
    assert ids("search", "hello", "--tag", "home", "--json") == ["french"]
    run("untag", "french", "home")
    run("unpin", "french")
    assert (ids("--json"), run("tags").stdout.split()) == (["newer", "french"], ["1", "work"])
    with pytest.raises(TermchatError, match="Did you mean work"):
        run("--tag", "wrok")


def test_an_export_to_a_file_takes_its_format_from_the_name(tmp_path):
    assert "Exported to" in run("export", "french", "-o", tmp_path / "a.html").stdout
    assert (tmp_path / "a.html").read_text() == run("export", "french", "--format", "html").stdout
    run("export", "french", "-o", tmp_path / "a.txt", "--format", "json")
    assert json.loads((tmp_path / "a.txt").read_text())["title"] == "In French"


def test_an_import_counts_what_it_brought_and_names_what_it_could_not(tmp_path):
    (export := tmp_path / "conversations.json").write_text(json.dumps(claude()))
    assert run("import", export).stdout.splitlines() == [
        "Imported 2 new conversations (5 messages, 1 attachment), tagged #claude.",
        "Not brought: 1 attachment",
        "  Sign: pier.jpg (it is not in the export)",
        "Not brought: 1 tool call",
        "  Sign: web_search",
    ]
    again = json.loads(run("import", export, "--json").stdout)
    assert (again["added"], again["unchanged"], len(again["not_brought"])) == (0, 2, 2)
