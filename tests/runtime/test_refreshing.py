"""Attached files stay current, and only the user's own are read again."""

import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.conversation import Persona
from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.media import file_texts
from termchat.media.sections import sections_of
from termchat.runtime import questions
from termchat.runtime.documents.attachments import attach
from termchat.runtime.documents.sizes import DocumentSizer
from termchat.store.library.library import SessionLibrary
from termchat.system.cache import Cache
from tests.runtime.test_reading import FILLER, Chatting, modes, text_of
from tests.support.samples import circle, pdf, write_files

LONG = f"{FILLER}\n" * 200


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(file_texts, "SETTLED_AFTER_S", 0)


def write(name, text):
    write_files(Path(), {name: text})
    return Path(name)


def changes(turn):
    return [document.changes for document in turn.reply.refreshed]


@pytest.mark.parametrize("padding", ["", LONG], ids=["whole", "searched"])
@pytest.mark.parametrize("again", [True, False], ids=["attached again", "only edited"])
async def test_a_question_after_an_edit_sees_the_new_text_alone(padding, again):
    chat = Chatting()
    first = await chat.ask_about("Which deadline?", write("a.txt", padding + "Deadline: MARCH"))
    path, resumed = write("a.txt", padding + "Deadline: JULY"), Chatting(chat.session.saver.path)
    turn = await resumed.ask_about("Which deadline?", *[path] * again)
    assert (resumed.prompts[-1].count("JULY"), "MARCH" in resumed.prompts[-1]) == (1, False)
    assert changes(turn) == ["a.txt (changed)"] * (not again)
    assert not changes(await resumed.ask_about("Sure of the deadline?"))
    assert resumed.prompts[-1].startswith(resumed.prompts[-2])
    assert "MARCH" in text_of(await resumed.session.prompt(first.reply.id))


async def test_a_retry_sees_the_edit_and_the_reply_beside_it_keeps_what_it_saw():
    chat = Chatting()
    first = await chat.ask_about("When?", write("a.txt", "MARCH"))
    write("a.txt", "JULY")
    await (second := await chat.session.retry(first.reply)).task
    await chat.session.saver.flush()
    session = Chatting(chat.session.saver.path).session
    seen = [text_of(await session.prompt(turn.reply.id)) for turn in (first, second)]
    assert [re.findall("MARCH|JULY", text) for text in seen] == [["MARCH"], ["JULY"]]


@pytest.mark.parametrize("keep", [True, False])
async def test_a_folder_takes_up_changed_new_and_deleted_files_from_any_folder(keep, monkeypatch):
    files = {"rent.md": "Rent: 900", "old.md": "Rent was 700", "log.md": LONG}
    write_files(notes := Path("notes").absolute(), files)
    await (chat := Chatting(keep=keep)).ask_about("What rent?", Path("notes"))
    write_files(
        notes,
        {"rent.md": "Rent: 950", "new.pdf": pdf("Rent rises"), ".swp": "x", "a.bin": bytes(9)},
    )
    (notes / "old.md").unlink()
    monkeypatch.chdir("/")
    assert changes(await chat.ask_about("What rent?")) == [
        "notes/rent.md (changed); notes/new.pdf (new); notes/old.md (deleted); "
        "notes/a.bin (left out: a binary file)"
    ]
    assert sorted(re.findall("Rent.*", chat.prompts[-1])) == ["Rent rises", "Rent: 950"]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 3)), min_size=1, max_size=5))
async def test_after_any_edits_the_prompt_has_each_file_as_it_is(tmp_path_factory, edits):
    write_files(notes := tmp_path_factory.mktemp("notes"), {"z": "fact z1"})
    await (chat := Chatting(keep=False)).ask_about("Well?", notes)
    for name, version in edits:
        path = notes / name
        path.write_text(f"fact {name}{version}") if version else path.unlink(missing_ok=True)
        await chat.ask_about("And now?")
        facts = sorted(path.read_text() for path in notes.iterdir())
        assert sorted(re.findall(r"fact \w+", chat.prompts[-1])) == facts
    await chat.runtime.close()


async def test_only_a_changed_file_is_read_and_stored_again(folders, monkeypatch):
    write_files(Path("notes"), {f"{n}.md": f"Note {n}. {FILLER * 5}" for n in range(600)})
    await (chat := Chatting()).ask_about("Note 7?", Path("notes"))
    copies = folders.sessions / "attachments"
    before, read, real = set(copies.iterdir()), [], file_texts._read
    monkeypatch.setattr(
        file_texts, "_read", lambda path, *rest: read.append(path.name) or real(path, *rest)
    )
    write("notes/7.md", "Note 7 is edited.")
    await Chatting().ask_about("Note 7?", Path("notes"))
    assert read == ["7.md"]
    assert sorted(path.suffix for path in set(copies.iterdir()) - before) == [".folder", ".pack"]
    SessionLibrary(folders, Cache(folders.cache)).purge(chat.session.saver.path)
    (other,) = folders.sessions.glob("*.toml")
    assert (await Chatting(other).ask_about("Note 8?")).reply.readings[0].read
    assert len(set(copies.iterdir())) == len(before)


async def test_an_edit_within_the_clocks_tick_is_not_missed(monkeypatch):
    monkeypatch.setattr(file_texts, "SETTLED_AFTER_S", 60)
    monkeypatch.setattr(file_texts, "digest", lambda *_: "the same stamp")
    await (chat := Chatting()).ask_about("When?", write("notes/a.md", "MAY").parent)
    write("notes/a.md", "JUN")
    assert changes(await chat.ask_about("When?")) == ["notes/a.md (changed)"]


async def test_a_range_and_a_glob_stay_what_they_were():
    write_files(Path(), {"a.log": "one\ntwo\n", "x.py": "x = 1", "y.md": "not code"})
    await (chat := Chatting()).ask_about("What?", Path("a.log:2-"), Path("*.py"))
    write_files(Path(), {"a.log": "first\ntwo\n", "y.md": "still not code"})
    assert not changes(await chat.ask_about("And?"))
    write_files(Path(), {"a.log": "first\ntwo\nthree\n", "z.py": "z = 3"})
    assert changes(await chat.ask_about("And?")) == ["a.log (changed)", "z.py (new)"]
    assert "a.log, lines 2-3:\n```\ntwo\nthree" in chat.prompts[-1]


@pytest.mark.parametrize("mishap", ["gone", "emptied", "link"])
async def test_the_stored_copy_serves_when_the_original_does_not(mishap):
    await (chat := Chatting()).ask_about("When?", path := write("a.txt", "MARCH"))
    path.unlink()
    if mishap == "emptied":
        path.touch()
    elif mishap == "link":
        path.symlink_to(write("diary.txt", "PRIVATE"))
    await chat.ask_about("Sure?")
    assert chat.prompts[-1].startswith(chat.prompts[0]) and "PRIVATE" not in chat.prompts[-1]
    assert chat.notices[-1].startswith("a.txt ") and chat.notices[-1].endswith("copy is used.")


@pytest.mark.parametrize("forgery", ["another path", "another user", "another folder"])
async def test_a_path_that_a_session_file_only_names_is_never_read(forgery, folders, monkeypatch):
    await (chat := Chatting()).ask_about("When?", write("a.txt", "MARCH"))
    file = chat.session.saver.path
    write_files(Path(), {"a.txt": "PRIVATE", "b.txt": "PRIVATE"})
    if forgery == "another path":
        file.write_text(file.read_text().replace(f"{os.sep}a.txt", f"{os.sep}b.txt"))
    elif forgery == "another user":
        shutil.rmtree(folders.state)
    else:
        file = shutil.copytree(file.parent, Path("downloads").absolute()) / file.name
    monkeypatch.setattr("termchat.runtime.documents.refreshing.load_again", None)
    await (opened := Chatting(file)).ask_about("Sure?")
    assert "MARCH" in opened.prompts[-1] and "attach it again" in opened.notices[-1]


async def test_a_conversation_that_is_saved_elsewhere_stays_current():
    await (chat := Chatting()).ask_about("When?", write("notes/a.md", "MARCH").parent)
    await chat.session.saver.save_as(moved := Path("moved/chat.toml").absolute(), [])
    write("notes/a.md", "JULY")
    assert changes(await Chatting(moved).ask_about("When?")) == ["notes/a.md (changed)"]


async def test_attaching_again_replaces_a_copy_that_has_no_origin():
    chat = Chatting()
    await chat.ask("When?", DocumentPart("a.txt", b"MARCH"))
    await chat.ask_about("When?", write("a.txt", "JULY"))
    assert re.findall("MARCH|JULY", chat.prompts[-1]) == ["JULY"]


async def test_two_pastes_are_both_kept_and_told_apart():
    chat = Chatting()
    await chat.ask_about("Who rang?", DocumentPart("pasted text", f"{LONG}Osvald rang.".encode()))
    turn = await chat.ask_about("Who rang?", DocumentPart("pasted text", b"Marit rang."))
    assert modes(turn) == {"pasted text 2": "whole", "pasted text": "passages"}
    assert chat.prompts[-1].count("Osvald rang") == chat.prompts[-1].count("Marit rang") == 1


async def test_two_documents_of_one_name_are_each_read_in_their_own_way():
    namesakes = [
        DocumentPart("a.txt", text.encode()) for text in (f"{LONG}Osvald rang.", "Marit rang.")
    ]
    await (chat := Chatting()).ask("Who rang?", *namesakes)
    assert chat.prompts[-1].count("Osvald rang") == chat.prompts[-1].count("Marit rang") == 1
    assert chat.prompts[-1].count(FILLER) < 50


def test_two_folders_of_one_name_are_told_apart(tmp_path):
    write_files(tmp_path, {"a/notes/x.md": "x", "b/notes/x.md": "y"})
    first = attach(tmp_path / "a/notes", None)
    (second,) = attach(tmp_path / "b/notes", None, beside=first)
    assert (first[0].name, second.name) == ("notes/", "b/notes/")
    assert [section.name for section in sections_of(second)] == ["b/notes/x.md"]


async def test_the_prompt_that_is_shown_is_current_and_stores_nothing(folders):
    await (chat := Chatting()).ask_about("When?", write("a.txt", "MARCH"))
    write("a.txt", "JULY")
    question = await questions.compose(chat.session, "Now?", [], keep=False)
    await questions.render(chat.session, question, lambda _: None)
    assert re.findall("MARCH|JULY", text_of(chat.engine.commands[-1].prompt)) == ["JULY"]
    assert len(list((folders.sessions / "attachments").iterdir())) == 1


@pytest.mark.parametrize("now", ["Rent: 9000", "Rent: 900 (cancelled)"])
async def test_a_passage_goes_with_any_edit_of_its_file_and_others_stay(now):
    write_files(
        Path("notes"), {"rent.md": "Rent: 900", "gas.md": "Rent of the meter", "log.md": LONG}
    )
    await (chat := Chatting()).ask_about("Rent?", Path("notes"))
    write_files(Path("notes"), {"rent.md~": "Rent: 900", "rent.md": now})
    assert changes(await chat.ask_about("Rent?")) == ["notes/rent.md (changed)"]
    assert re.findall("Rent[: ].*", chat.prompts[-1]) == ["Rent of the meter", now]


@pytest.mark.parametrize("between", [[], ["Thanks"], ["Rent?"]])
async def test_a_follow_up_gets_the_new_text_of_a_passage_that_an_edit_withdrew(between):
    home = f"{LONG}\nThe rent of the flat is 900.\n\n{LONG}"
    others = {f"{n}.md": f"Quite certain: cat {n} was checked recently. " * 9 for n in range(30)}
    write_files(Path("notes"), others | {"home.md": home})
    await (chat := Chatting()).ask_about("Rent?", Path("notes"))
    for text in between:
        await chat.ask_about(text)
    write("notes/home.md", home.replace("900", "950").replace("rent", "price"))
    await chat.ask_about("Quite certain about that figure, checked recently enough?")
    assert "flat is 950" in chat.prompts[-1] and "900" not in chat.prompts[-1]


@pytest.mark.parametrize("move", ["parent", "link"])
async def test_what_can_no_longer_be_followed_is_told_and_replaced_by_attaching_it_again(move):
    write_files(Path(), {"v1/notes/a.md": "MARCH", "v2/notes/a.md": "JULY"})
    Path("latest").symlink_to("v1")
    os.chdir("v1" if move == "parent" else ".")
    typed = Path("notes" if move == "parent" else "latest/notes")
    await (chat := Chatting()).ask_about("When?", typed)
    if move == "parent":
        os.chdir("../v2")
        shutil.rmtree("../v1")
    else:
        Path("latest").unlink()
        Path("latest").symlink_to("v2")
    await chat.ask_about("Sure?")
    assert "is no longer where it was attached" in chat.notices[-1]
    await chat.ask_about("And now?", typed)
    assert chat.notices[-1].endswith("takes the place of the one attached before.")
    (typed / "a.md").write_text("AUGUST")
    await (resumed := Chatting(chat.session.saver.path)).ask_about("And now?")
    assert (re.findall("MARCH|JULY|AUGUST", resumed.prompts[-1]), resumed.notices) == (
        ["AUGUST"],
        [],
    )


async def test_a_page_that_has_grown_stays_readable_text_in_later_prompts():
    page = "<!doctype html><html><body><p>{}</p><script>{}</script></body></html>"
    await (chat := Chatting()).ask_about("When?", write("a.html", page.format("MARCH", "")))
    write("a.html", page.format("JULY", "let x = 1;\n" * 2000))
    for _ in range(2):
        await chat.ask_about("When?")
        assert "JULY" in chat.prompts[-1] and "let x" not in chat.prompts[-1]


async def test_a_document_that_has_not_changed_is_not_extracted_again(monkeypatch):
    await (chat := Chatting()).ask_about("When?", write("a.pdf", pdf("MARCH")))
    monkeypatch.setattr("termchat.media.attachments.load_attachment", None)
    assert not changes(await chat.ask_about("Sure?"))


async def test_an_old_total_goes_when_its_table_changes():
    chat, rows = Chatting(), "Item,N\n" + "Tea,111\n" * 30
    chat.engine.replies.extend(["SELECT sum(n) FROM t;", "Plenty."] * 2)
    await chat.ask_about("Total n?", write("t.csv", rows))
    write("t.csv", rows + "Jam,1\n")
    await chat.ask_about("Total n?")
    assert re.findall(r"3,?33\d", chat.prompts[-1].replace(",", "")) == ["3331"]


async def test_a_new_version_of_a_pinned_document_is_pinned():
    first = await (chat := Chatting()).ask_about("When?", write("a.txt", "MARCH"))
    chat.session.pin(first.reply.parent, True)
    write("a.txt", "JULY")
    chat.session.set_summary((await chat.ask_about("Sure?")).reply.id, "They talked.")
    await chat.ask_about("Anything else?")
    assert re.findall("MARCH|JULY", chat.prompts[-1]) == ["JULY"]


async def test_a_range_is_one_document_however_it_is_typed_and_may_become_blank():
    write("a.txt", "one\ntwo\nthree")
    turn = await (chat := Chatting()).ask_about(
        "Two?", Path("a.txt:2"), Path("a.txt:2-2"), read="passages"
    )
    assert modes(turn) == {"a.txt": "passages"}
    write("a.txt", "one\n\nthree")
    assert not (await chat.ask_about("Two?")).reply.readings[0].sources


async def test_a_personas_picture_is_attached_once_and_a_missing_file_names_the_persona():
    chat, picture = Chatting(remote=True), circle(Path("red.png").absolute(), "red")
    chat.session.settings.overlay.persona = Persona(attach=(str(picture),))
    turns = [await chat.ask_about(text) for text in ("What?", "Sure?")]
    assert [len(turn.request.question.images) for turn in turns] == [1, 0]
    picture.unlink()
    with pytest.raises(TermchatError, match="in the persona's attach"):
        await chat.ask_about("And?")


async def test_an_edit_does_not_have_a_searched_document_read_whole(monkeypatch):
    """The first reply can show the model to be quicker than was thought."""
    chat = Chatting()
    monkeypatch.setattr(DocumentSizer, "is_quick", lambda *_: False)
    first = await chat.ask_about("Which deadline?", write("a.txt", f"{FILLER}\n" * 20 + "MARCH"))
    monkeypatch.setattr(DocumentSizer, "is_quick", lambda *_: True)
    write("a.txt", f"{FILLER}\n" * 20 + "Deadline: JULY")
    second = await chat.ask_about("Which deadline?")
    assert modes(first) == modes(second) == {"a.txt": "passages"} and "JULY" in chat.prompts[-1]
    write("a.txt", f"{FILLER}\n" * 20 + "Deadline: MAY")
    assert modes(await chat.ask_about("Summarise this")) == {"a.txt": "whole"}
