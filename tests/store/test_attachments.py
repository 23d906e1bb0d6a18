import hashlib
import os

import pytest

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.store.sessions.attachments import copy_attachments, locate, located, store_attachment

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need privileges")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (tmp_path / "sessions").mkdir()
    return tmp_path / "sessions"


def at(path):
    return DocumentPart("name", path=path)


def test_a_copy_outlives_its_original(folder, tmp_path):
    original = tmp_path / "private.txt"
    attachment = store_attachment(folder, DocumentPart("My Notes.TXT", original))
    original.unlink()
    assert attachment.path == f"attachments/{hashlib.sha256(b'private').hexdigest()}.txt"
    assert locate(folder, attachment).source.read_text() == "private"


@pytest.mark.parametrize("name", ["Makefile", "../../x", "a.b c", "a." + "x" * 300])
def test_a_name_has_no_say_in_where_a_file_goes(folder, name):
    attachment = store_attachment(folder, DocumentPart(name, b"a"))
    assert attachment.path == f"attachments/{hashlib.sha256(b'a').hexdigest()}.txt"


def test_a_missing_file_keeps_its_place_in_the_turn(folder):
    assert locate(folder, at("attachments/gone.txt")) is None
    assert located(folder, lost := Message.of("user", "", [at("gone.txt")])) == lost


@pytest.mark.parametrize(
    "path", ["../private.txt", "..\\private.txt", "a/../../private.txt", "{}", "", "a\0", "x" * 999]
)
def test_a_path_cannot_leave_the_folder(folder, tmp_path, path):
    assert locate(folder, at(path.format(tmp_path / "private.txt"))) is None


@needs_links
def test_a_link_cannot_leave_the_folder(folder, tmp_path):
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    (folder / "attachments").symlink_to(tmp_path)
    (folder / "loop").symlink_to(folder / "loop")
    for path in ("link.txt", "attachments/private.txt", "loop", "loop/../link.txt"):
        assert locate(folder, at(path)) is None
    with pytest.raises(TermchatError, match="leads out of"):
        store_attachment(folder, DocumentPart("a.txt", b"a"))


@needs_links
def test_the_folder_itself_may_be_a_link(folder, tmp_path):
    (tmp_path / "alias").symlink_to(folder)
    attachment = store_attachment(tmp_path / "alias", DocumentPart("a.txt", b"a"))
    assert locate(tmp_path / "alias", attachment).source.read_text() == "a"


def test_saving_elsewhere_takes_the_attachments_and_overwrites_nothing(folder, tmp_path):
    (folder / "private.txt").write_text("typed")
    stored = store_attachment(folder, DocumentPart("a.txt", b"stored"))
    chat = Conversation()
    chat.add(0, Message.of("user", "", attachments=(stored, at("private.txt"), at("gone.txt"))))
    copy_attachments(chat, folder, tmp_path)
    *found, missing = (locate(tmp_path, item) for item in chat.messages[1].attachments)
    assert ([file.source.read_text() for file in found], missing) == (["stored", "typed"], None)
    assert (tmp_path / "private.txt").read_text() == "private"
