import os

import pytest

from termchat.core.errors import TermchatError
from termchat.core.message import ImagePart, Message
from termchat.store.sessions import drafts
from termchat.store.sessions.drafts import DraftFile, DraftOwner, draft_paths
from tests.support.scripted import failing_disk


@pytest.fixture
def chat(folders):
    return DraftOwner(folders.sessions, "chat.toml")


@pytest.fixture
def window(folders, monkeypatch):
    """Opens a window in a process of its own, which is running while it is in `window.running`."""

    def open_window(process):
        monkeypatch.setattr(drafts, "process_token", lambda: process)
        open_window.running.add(process)
        return DraftFile(folders.state)

    open_window.running = set()
    monkeypatch.setattr(drafts, "is_running", open_window.running.__contains__)
    return open_window


def said(text):
    return Message.of("user", text)


def test_each_conversation_has_its_own_draft_until_it_is_emptied(folders, chat):
    draft = Message.of("user", '\n"""\r\n', (ImagePart("a.png", path="attachments/a.png"),))
    DraftFile(folders.state).write(chat, draft, release=True)
    later = DraftFile(folders.state)
    assert (later.claim(DraftOwner(chat.folder)), later.claim(chat)) == ([], [draft])
    later.write(chat, said(" "))
    assert draft_paths(chat, folders.state) == []


def test_three_windows_neither_lose_nor_double_a_draft(window, chat):
    window("0").write(chat, said("old"))
    window.running.clear()
    for process, found in (("1", [said("old")]), ("2", []), ("3", [])):
        own = window(process)
        assert own.claim(chat) == found
        own.write(chat, said("old and one" if found else f"from {process}"))
    window.running.clear()
    assert [each.text for each in window("4").claim(chat)] == ["old and one", "from 2", "from 3"]
    assert window("5").claim(chat) == []


def test_drafts_move_with_their_folder_and_stay_out_of_git(folders, chat, tmp_path):
    owners = (chat, DraftOwner(chat.folder))
    for owner in owners:
        DraftFile(folders.state).write(owner, said(f"for {owner.name}"), release=True)
    moved = chat.folder.rename(tmp_path / "moved")
    found = [DraftFile(folders.state).claim(owner._replace(folder=moved)) for owner in owners]
    assert found == [[said("for chat.toml")], [said("for ")]]
    assert (moved / ".drafts" / ".gitignore").read_text() == "*\n"


def test_a_draft_goes_to_the_state_folder_if_it_has_to(folders, chat):
    file = DraftFile(folders.state)
    file.write(chat, said("one"))
    with failing_disk(folders.sessions):
        file.write(chat, said("two"), release=True)
    with failing_disk(folders.config), pytest.raises(TermchatError, match="No space"):
        file.write(chat, said("three"))
    assert DraftFile(folders.state).claim(chat) == [said("two")]


def test_a_damaged_draft_is_set_aside(folders, chat):
    DraftFile(folders.state).write(chat, said("half of it"), release=True)
    (path,) = draft_paths(chat, folders.state)
    os.truncate(path, len('text = "half'))
    later = DraftFile(folders.state)
    assert later.claim(chat) == []
    later.write(chat, Message())
    assert [each.read_text() for each in path.parent.glob("*.damaged-*")] == ['text = "half']
