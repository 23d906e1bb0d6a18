import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import Message
from termchat.store.library.library import SessionLibrary
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.labels import typed_tags
from termchat.system.cache import Cache

TAG_SETS = st.sets(st.sampled_from("abcd"))


def save(path, **details):
    chat = Conversation("Chat", **details)
    chat.add(0, Message.of("user", "gulls"))
    SessionFile(path).write(chat)
    return path


def test_tags_are_taken_however_they_are_typed():
    assert typed_tags(" #Work,home  work; c# 旅行，Cafe\u0301") == (
        "work",
        "home",
        "c#",
        "旅行",
        "café",
    )
    with pytest.raises(TermchatError, match="over 40 characters"):
        typed_tags("x" * 41)


@pytest.mark.parametrize(
    ("top", "pinned", "tags", "unknown"),
    [
        ('Pinned = "yes"\nTAGS = "Work, road trip"', True, ("work", "road-trip"), {}),
        ('pinned = 0\ntags = ["#a", 2026, "a"]', False, ("a", "2026"), {}),
        ('pinned = "later"\ntag = "x"', False, (), {"pinned": "later", "tag": "x"}),
        ("tags = { a = 1 }", False, (), {"tags": {"a": 1}}),
    ],
)
def test_whatever_a_file_holds_under_these_names_opens(tmp_path, top, pinned, tags, unknown):
    (path := tmp_path / "typed.toml").write_text(f'title = "T"\n{top}')
    chat = (file := SessionFile(path)).read()
    assert (chat.pinned, chat.tags, chat.extra) == (pinned, tags, unknown)
    chat.retag(["new"])
    file.write(chat)
    assert SessionFile(path).read().tags == (*tags, "new")
    assert list(SessionFile(path).read().extra.values()) == list(unknown.values())


def test_an_authors_own_values_outlast_labels_of_the_same_names(tmp_path):
    top = 'title = "T"\nTags = { a = 1 }\nreplaced_Tags = 2\npinned = "later"\npersona = 3'
    (path := tmp_path / "typed.toml").write_text(top)
    chat = (file := SessionFile(path)).read()
    chat.tags, chat.pinned, chat.persona = ("new",), True, "poet"
    file.write(chat)
    path.write_text(path.read_text().replace('"T"', '"Edited"'))
    file.merge(chat)
    file.write(chat)
    assert SessionFile(path).read().extra == {
        "replaced_Tags": 2,
        "replaced_replaced_Tags": {"a": 1},
        "replaced_pinned": "later",
        "replaced_persona": 3,
    }


def test_pinned_chats_lead_the_list_with_or_without_a_cache_but_are_not_the_latest(folders):
    save(folders.sessions / "old.toml", pinned=True, tags=("work",))
    save(folders.sessions / "middle.toml", tags=("work", "home"))
    save(folders.sessions / "new.toml")
    for _ in ("uncached", "cached"):
        library = SessionLibrary(folders, Cache(folders.cache))
        assert [summary.id for summary in library.listed()] == ["old", "new", "middle"]
        assert [summary.id for summary in library.listed("work")] == ["old", "middle"]
        assert [hit.summary.id for hit in library.search("gulls", "home")] == ["middle"]
        assert (library.latest().stem, library.tags()) == ("new", [("work", 2), ("home", 1)])


@settings(max_examples=40)
@given(TAG_SETS, TAG_SETS, TAG_SETS, st.booleans(), st.booleans(), st.booleans())
def test_two_writers_each_keep_what_they_changed(
    tmp_path_factory, base, ours, theirs, pinned, we_pin, they_pin
):
    path = save(tmp_path_factory.mktemp("two") / "chat.toml", pinned=pinned, tags=tuple(base))
    our_file, their_file = SessionFile(path), SessionFile(path)
    our, their = our_file.read(), their_file.read()
    our.pinned, our.tags, their.pinned, their.tags = we_pin, tuple(ours), they_pin, tuple(theirs)
    their_file.write(their)
    our_file.merge(our)
    our_file.write(our)
    their_file.merge(their)
    for merged in (our, their):
        assert set(merged.tags) == (ours & theirs) | (ours | theirs) - base
        assert merged.pinned == (we_pin if we_pin != pinned else they_pin)


def test_an_editors_old_copy_does_not_undo_a_pin_or_a_tag(tmp_path):
    file = SessionFile(path := save(tmp_path / "chat.toml"))
    chat, old_copy = file.read(), path.read_text()
    chat.add(1, Message.of("assistant", "Yes"))
    chat.pinned, chat.tags = True, ("ours",)
    file.write(chat)
    path.write_text('tags = ["typed"]\n' + old_copy)
    file.merge(chat)
    assert (chat.pinned, chat.tags) == (True, ("ours", "typed"))
