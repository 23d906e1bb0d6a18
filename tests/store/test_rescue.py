import os

import pytest

from termchat.core.conversation import Conversation
from termchat.core.message import DocumentPart, Message
from termchat.store.sessions import rescue
from termchat.store.sessions.attachments import locate, store_attachment
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.rescue import RescueFile, left_behind, rescue_paths


@pytest.fixture
def file(tmp_path, folders, monkeypatch):
    """It holds the start of a reply, whose end is in the rescue file of a process that has gone."""
    file, chat = SessionFile(tmp_path / os.fsdecode(b"100% caf\xe9.toml")), Conversation("Title")
    notes = store_attachment(tmp_path, DocumentPart("notes.txt", b"Notes"))
    chat.add(0, Message.of("user", "Q", [notes]))
    chat.add(1, Message.of("assistant", "Once", finish="interrupted"))
    file.write(chat)
    chat.update(2, text="Once upon a time", finish="stop")
    chat.add(2, Message.of("user", "More"))
    RescueFile(folders.state).write(file, chat)
    assert left_behind(folders.state) == [], "its process is still running"
    monkeypatch.setattr(rescue, "is_running", lambda _: False)
    return file


@pytest.fixture
def spare(folders):
    return SessionFile(folders.sessions / "spare.toml")


def texts(file):
    return [message.text for message in SessionFile(file.path).read().messages.values()]


def test_it_is_merged_with_what_its_file_has_gained_since(file, spare, folders):
    file.path.write_text(file.path.read_text() + '\n[[messages]]\nrole = "user"\ntext = "Typed"')
    (found,) = left_behind(folders.state)
    assert found.put_back(spare) == file.path
    assert texts(file) == ["Q", "Once upon a time", "More", "Typed"]
    assert "rescued" not in file.path.read_text() and rescue_paths(folders.state) == []


def test_while_its_file_is_broken_it_becomes_a_conversation_of_its_own(file, spare, folders):
    file.path.write_text("[[oops")
    (found,) = left_behind(folders.state)
    assert (found.put_back(spare), file.path.read_text()) == (spare.path, "[[oops")
    assert texts(spare) == ["Q", "Once upon a time", "More"]
    assert locate(folders.sessions, spare.read().messages[1].attachments[0])


def test_one_that_holds_nothing_new_is_not_offered(file, spare, folders):
    (path,) = rescue_paths(folders.state)
    kept = path.read_bytes()
    left_behind(folders.state)[0].put_back(spare)
    path.write_bytes(kept)
    assert left_behind(folders.state) == [] and not path.exists()
