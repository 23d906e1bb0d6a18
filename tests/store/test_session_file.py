import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.store import locking
from termchat.store.sessions import file as session_file
from termchat.store.sessions.file import ChangedOnDiskError, SessionFile


@pytest.fixture
def file(tmp_path):
    return SessionFile(tmp_path / "new" / "chat.toml")


@pytest.fixture
def chat(file):
    conversation = Conversation("Title")
    conversation.add(0, Message.of("user", "Hello"))
    file.write(conversation)
    return conversation


def edit(file, old, new):
    file.path.write_text(file.path.read_text().replace(old, new))


def test_only_changed_messages_are_serialised_again(file, chat, monkeypatch):
    written, original = [], session_file.message_toml
    monkeypatch.setattr(
        session_file,
        "message_toml",
        lambda m, first: written.append(m.id) or original(m, first=first),
    )
    chat.add(1, Message.of("assistant", "Hi"))
    file.write(chat.copy())
    file.write(chat.copy())
    assert written == [2]


def test_a_second_root_stays_a_root_when_it_stops_being_first(file, chat):
    first = chat.messages[1]
    chat.add(0, Message.of("user", "Again"))
    chat.remove(1)
    file.write(chat)
    chat.messages = {1: first, **chat.messages}
    file.write(chat)
    assert SessionFile(file.path).read() == chat


def test_an_edit_of_the_same_size_and_time_is_not_overwritten(file, chat, monkeypatch):
    unchanged = session_file.signature(file.path)
    monkeypatch.setattr(session_file, "signature", lambda path: unchanged)
    edit(file, "Hello", "Howdy")
    with pytest.raises(ChangedOnDiskError):
        file.write(chat)
    assert file.merge(chat) and chat.messages[1].text == "Howdy"


def test_a_file_that_was_never_read_is_not_overwritten(file, chat):
    with pytest.raises(ChangedOnDiskError):
        SessionFile(file.path).write(Conversation())


def test_a_version_that_was_fetched_but_not_applied_is_not_overwritten(file, chat):
    edit(file, "Hello", "Edited")
    version = file.fetch()
    with pytest.raises(ChangedOnDiskError):
        file.write(chat)
    assert file.apply(version, chat)
    file.write(chat)
    assert "Edited" in file.path.read_text()


@pytest.mark.parametrize(("old", "new"), [("[[messages]]", "[["), ("format = 2", "format = 3")])
def test_a_file_that_does_not_parse_is_left_alone_until_it_is_mended(file, chat, old, new):
    good = file.path.read_text()
    edit(file, old, new)
    for _ in range(2):
        with pytest.raises(TermchatError, match=r"chat\.toml") as raised:
            file.merge(chat)
        assert raised.value.kind == "session"
        with pytest.raises(ChangedOnDiskError):
            file.write(chat)
    assert new in file.path.read_text()
    file.path.write_text(good)
    assert not file.merge(chat)
    file.write(chat)


def test_polling_an_unchanged_file_reads_nothing(file, chat, monkeypatch):
    monkeypatch.setattr(session_file, "read_file", lambda *_: pytest.fail("read the file"))
    assert not file.merge(chat)


def test_a_file_that_has_gone_is_written_anew(file, chat):
    file.path.unlink()
    assert not file.merge(chat)
    file.write(chat)
    assert SessionFile(file.path).read() == chat


def test_a_full_disk_leaves_the_old_file_and_a_later_write_works(file, chat, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = file.path.read_bytes()
    chat.add(1, Message.of("assistant", "Hi"))
    with monkeypatch.context() as patch, pytest.raises(TermchatError, match="No space") as raised:
        patch.setattr(os, "fsync", full)
        file.write(chat)
    assert (raised.value.kind, file.path.read_bytes()) == ("disk", before)
    file.write(chat)
    assert SessionFile(file.path).read() == chat


def test_a_folder_that_cannot_be_made_is_a_disk_error(file, chat):
    with pytest.raises(TermchatError) as raised:
        SessionFile(file.path / "inside.toml").write(chat)
    assert raised.value.kind == "disk"


def test_a_lock_that_is_never_released_is_a_disk_error(file, chat):
    with locking.locked(file.path), ThreadPoolExecutor() as pool:
        error = pool.submit(file.write, chat, wait=False).exception()
    assert error.kind == "disk" and "another termchat" in error.message


def test_writers_that_race_lose_nothing(file, chat):
    def talk(name):
        own = SessionFile(file.path)
        conversation = own.read()
        for number in range(15):
            conversation.add(conversation.head, Message.of("user", f"{name} {number}"))
            while True:
                try:
                    own.write(conversation.copy())
                    break
                except ChangedOnDiskError:
                    own.merge(conversation)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(talk, "abc"))
    texts = [message.text for message in SessionFile(file.path).read().messages.values()]
    assert sorted(texts) == sorted(["Hello", *(f"{name} {n}" for name in "abc" for n in range(15))])
