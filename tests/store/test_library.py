import os
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.conversation import Conversation
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart, Message
from termchat.store.library import index, search
from termchat.store.library.library import SessionLibrary
from termchat.store.sessions.attachments import locate, store_attachment
from termchat.store.sessions.drafts import DraftFile, DraftOwner
from termchat.store.sessions.file import SessionFile
from termchat.store.sessions.rescue import RescueFile
from termchat.store.state import StateFile
from termchat.system.cache import Cache, owner_of


@pytest.fixture
def library(folders):
    return SessionLibrary(folders, Cache(folders.cache))


@pytest.fixture
def save(library):
    def save_chat(title, day=1, text="Hello", **details):
        chat = Conversation(title, model="smol")
        chat.update(
            chat.add(0, Message.of("user", text, **details)).id,
            created=datetime(2026, 1, day, tzinfo=UTC),
        )
        file = library.new_file(title)
        file.write(chat)
        return file.path

    return save_chat


@pytest.fixture
def parsed(monkeypatch):
    """The files that have been parsed for a list or a search."""
    paths, original = [], index.parse_session
    for module in (index, search):
        monkeypatch.setattr(module, "parse_session", lambda d, p: paths.append(p) or original(d, p))
    return paths


def titles(summaries):
    return [summary.title for summary in summaries]


def test_an_empty_library_is_no_error_and_creates_nothing(library, folders):
    assert (library.summaries(), library.latest(), library.trashed()) == ([], None, [])
    assert list(library.search("a", phrase=True)) == []
    assert not library.new_file("a").path.exists() and not folders.sessions.exists()


@pytest.mark.parametrize(
    ("title", "slug"),
    [
        ("What's a Café?", "whats-a-cafe-"),
        ("../../x", "x-"),
        ("日本", ""),
        ("a" * 99, "a" * 33 + "-"),
    ],
)
def test_an_id_is_readable_and_safe(library, title, slug):
    assert re.fullmatch(
        rf"\d{{4}}-\d\d-\d\d-{slug}[0-9a-f]{{4}}", library.new_file(title).path.stem
    )


def test_recency_comes_from_created_whatever_the_text_or_the_spelling(library, save):
    newest = save("Third", 9)
    save("First", 1, text="x\ncreated = 2030-01-01T00:00:00Z\n")
    with save("Second", 1).open("a") as file:
        file.write('[[messages]]\nCreated = "5 Jan 2026"\nrole = "user"\ntext = "last"\n')
    summaries = list(library.recent())
    assert titles(summaries) == ["Third", "Second", "First"]
    assert (summaries[1].messages, summaries[1].preview, summaries[1].model) == (2, "last", "smol")
    assert library.latest() == newest


def test_the_first_results_need_only_their_own_files(library, save, parsed):
    paths = [save(f"Day {day}", day, text=f"word{day}.") for day in range(1, 10)]
    assert next(library.search("WORD4.", phrase=True)).summary.path == paths[3]
    assert next(library.recent()).title == "Day 9"
    assert parsed == [paths[3], paths[8]]


def test_a_later_run_parses_only_what_changed(library, folders, save, parsed):
    changed, _ = save("One", 1), save("Two", 2)
    library.summaries()
    library.rename(changed, " New\nname ")
    parsed.clear()
    later = SessionLibrary(folders, Cache(folders.cache)).summaries()
    assert (titles(later), parsed) == (["Two", "New name"], [changed])
    assert later == SessionLibrary(folders, Cache(None)).summaries()


def test_bad_files_are_listed_and_hide_nothing(library, save):
    good = save("Good")
    (library.folder / "bad.toml").write_text("Hello [[")
    (library.folder / "folder.toml").mkdir()
    problems = {summary.id: summary.problem for summary in library.summaries()}
    assert "line 1" in problems["bad"] and "is a folder" in problems["folder"]
    assert problems[good.stem] == ""
    assert library.latest() != good  # so that -c names the fault, rather than resume an older chat
    assert [hit.summary.path for hit in library.search("hello", phrase=True)] == [good]
    with pytest.raises(TermchatError):
        library.rename(library.find("bad"), "New")
    assert (library.folder / "bad.toml").read_text() == "Hello [["


def test_a_reference_is_a_path_an_id_or_a_part_of_an_id_or_title(library, save, tmp_path):
    cats, more = save("Cats"), save("Cats and Dogs")
    (tmp_path / "other.toml").touch()
    assert library.find(str(tmp_path / "other.toml")) == tmp_path / "other.toml"
    assert library.find(cats.stem) == library.find(cats.name) == library.find("cats") == cats
    assert library.find("AND DOGS") == library.find("and-dogs") == more
    with pytest.raises(TermchatError, match='"cat" matches 2 conversations'):
        library.find("cat")
    with pytest.raises(TermchatError, match=r"No conversation matches .* Did you mean Cats\?"):
        library.find("Cast")
    with pytest.raises(TermchatError, match="No conversation matches"):
        library.find("")


def test_search_covers_every_branch_and_shows_the_place(library, save):
    file = SessionFile(save("Roads", text="ß" * 100 + " die Große\nStraße " + "y" * 300))
    chat = file.read()
    chat.add(0, Message.of("user", "Other", thinking="GROSSE STRASSE"))
    file.write(chat)
    first, second = library.search("große straße", phrase=True)
    assert (first.message_id, second.message_id) == (1, 2)
    assert re.fullmatch("…die Große Straße y+…", first.snippet)
    assert [(h.summary.title, h.snippet) for h in library.search("oads", phrase=True)] == [
        ("Roads", "")
    ]
    assert list(library.search("role", phrase=True)) == list(library.search(" ", phrase=True)) == []


def test_a_phrase_is_found_in_the_newest_conversation_first_however_often_it_occurs(library, save):
    save("The pier", 1, text="the pier " * 9)
    save("New", 2, text="On the pier")
    assert [hit.summary.title for hit in library.search("the pier", phrase=True)] == [
        "New",
        "The pier",
    ]


def test_search_sees_through_typed_escapes(library, save):
    path = save("Typed", text="X")
    path.write_text(path.read_text().replace('"X"', '"caf\\u00e9"'))
    assert [hit.snippet for hit in library.search("CAFE\u0301", phrase=True)] == ["café"]


@given(st.text("aÉß\"'\\\n\r\0.*u0\x85\u2028", min_size=1, max_size=12), st.integers(0, 11))
def test_any_part_of_any_text_is_found(library, save, text, start):
    path = save("T", text=text)
    found = list(library.search(text[start:], phrase=True))
    path.unlink()
    assert len(found) == bool(text[start:].strip())


def test_the_trash_gives_a_conversation_back(library, save):
    path = save("Cats")
    content = path.read_bytes()
    for reference in ("cats", path.stem, path):
        library.trash(path)
        assert (library.summaries(), titles(library.trashed())) == ([], ["Cats"])
        assert list(library.search("hello", phrase=True)) == []
        assert (library.restore(reference), path.read_bytes()) == (path, content)


def test_moving_to_or_from_the_trash_overwrites_nothing(library, save):
    path = save("Cats")
    places = [library.trash(path)]
    path.write_text('title = "Second"')
    places.append(library.trash(path))
    for place in reversed(places):
        library.restore(place)
    assert sorted(titles(library.summaries())) == ["Cats", "Second"]


def test_only_the_librarys_own_files_are_deleted(library, tmp_path):
    other = tmp_path / "pyproject.toml"
    other.touch()
    for delete in (library.trash, library.purge):
        with pytest.raises(TermchatError, match="--sessions"):
            delete(other)
    assert other.exists()


@pytest.mark.parametrize("trashed", [False, True])
def test_deleting_for_good_leaves_no_trace(library, folders, save, trashed):
    attachment, unsent = (
        store_attachment(library.folder, DocumentPart("a.txt", data))
        for data in (b"secret file", b"secret unsent")
    )
    path = save("Secret", text="secret words", attachments=(attachment,))
    Cache(folders.cache).write("snapshot", owner_of(path), [b"secret state"])
    draft = Message.of("user", "secret draft", (unsent,))
    DraftFile(folders.state).write(DraftOwner(path.parent, path.name), draft)
    RescueFile(folders.state).write(SessionFile(path), SessionFile(path).read())
    StateFile(folders.state).update(lambda state: state.prompts.extend(["secret words", "other"]))
    killed_save = library.folder / ".abcd1234.tmp"
    killed_save.write_text("secret words")
    os.utime(killed_save, (0, 0))
    library.summaries()
    if trashed:
        library.trash(path)
    library.purge("secret")
    files = [file for file in folders.config.rglob("*") if file.is_file()]
    assert not [file for file in files if b"secret" in file.read_bytes().lower()]
    assert StateFile(folders.state).read().prompts == ["other"]


def test_attachments_that_others_use_stay(library, folders, save):
    shared = [store_attachment(library.folder, DocumentPart("a", b"%d" % n)) for n in range(4)]
    save("Live", attachments=shared[:1])
    library.trash(save("Trashed", attachments=shared[1:2]))
    DraftFile(folders.state).write(DraftOwner(library.folder), Message.of("user", "", (shared[2],)))
    (library.folder / "broken.toml").write_text(f"[[ {shared[3].path}", "utf-16")
    library.purge(save("Doomed", attachments=tuple(shared)))
    assert all(locate(library.folder, attachment) for attachment in shared)
