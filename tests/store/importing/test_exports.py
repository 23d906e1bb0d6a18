import json
import zipfile
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from termchat.core.errors import TermchatError
from termchat.store.importing import archive
from termchat.store.importing.foreign import ForeignChat, ForeignMessage
from termchat.store.importing.sources import load_source
from termchat.store.importing.tree import join_steps
from tests.store.importing.exports import (
    BLUE,
    GPT_FILES,
    RED,
    chatgpt,
    claude,
    gpt_chat,
    node,
    zipped,
)


def lost(report):
    return {(title, loss.kind, loss.name) for title, loss in report.losses}


def test_chatgpt_keeps_its_branches_dates_thinking_and_links(imports):
    imports.run(chatgpt())
    chat = imports.chat("Tides")
    question, reply, _ = chat.branch()
    assert reply.text == "At noon in Tromsø. ([Tables](https://example.org))"
    assert (reply.thinking, reply.model, chat.model) == ("The moon.", "o3", "")
    assert question.created == datetime(2024, 3, 1, 9, 30, 1, 250000, UTC)
    retry, edit = (chat.messages[chat.children()[parent][1]] for parent in (question.id, 0))
    assert (retry.text, retry.finish, edit.text) == ("At", "cancelled", "When is low tide?")
    assert (chat.system, chat.pinned, chat.tags) == ("I sail.\n\nBe brief.", True, ("chatgpt",))
    assert imports.library.find("Tides").name.startswith("2024-03-01-tides-")


@pytest.mark.parametrize("form", ["zip", "folder", "json"])
def test_chatgpts_files_come_from_the_zip_or_from_where_it_was_unpacked(imports, tmp_path, form):
    first, second, empty = chatgpt()
    shards = {"conversations-000.json": [second, empty], "conversations-001.json": [first]}
    path = zipped(tmp_path / "export.zip", shards | GPT_FILES)
    with zipfile.ZipFile(path) as packed:
        packed.extractall(folder := tmp_path / "unpacked")
    report = imports.run({"zip": path, "folder": folder}.get(form, folder / next(iter(shards))))
    question, reply = imports.chat("Pictures").branch()
    assert imports.files(question) == {"buoy.png": RED, "chart.pdf": ""}
    assert imports.files(reply) == {"image.png": BLUE}
    assert reply.text == "**tide**\n\n```python\nprint(12)\n```\n\nHere it is."
    assert (report.added, report.attachments) == (1 if form == "json" else 2, 2)
    assert lost(report) - {("Tides", "tool call", "web")} == {
        ("", "conversation", "New"),
        ("Pictures", "attachment", "chart.pdf"),
        ("Pictures", "tool call", "dalle.text2im"),
    }


def test_claude_keeps_branches_artifacts_and_the_text_of_documents(imports):
    report = imports.run(claude())
    chat = imports.chat("Sign")
    question, reply = chat.branch()
    assert imports.files(question) == {"minutes.pdf.txt": b"The pier is closed.", "pier.jpg": ""}
    assert (
        "```html\n<b>Shut</b>\n```" in reply.text and "```diff\n-Shut\n+Closed\n```" in reply.text
    )
    assert (reply.thinking, reply.created.second, len(chat.children()[1])) == ("A sign.", 2, 2)
    assert imports.texts("Café?") == ["Café?", "So:\n**List**\n\n```sh\nls\n```"]
    assert lost(report) == {("Sign", "attachment", "pier.jpg"), ("Sign", "tool call", "web_search")}


def test_importing_again_changes_nothing_whatever_was_done_here_meanwhile(imports):
    imports.run(chatgpt() + claude())
    library = imports.library
    library.trash(library.find("Pictures"))
    library.edit(tides := library.find("Tides"), lambda chat: chat.remove(chat.head))
    library.rename(tides, "Ebb")
    (library.folder / "moved.toml").write_text(tides.read_text(), "utf-16")
    tides.unlink()
    before, report = imports.stored(), imports.run(chatgpt() + claude())
    assert imports.stored() == before
    assert (report.added, report.extended, report.unchanged, report.trashed) == (0, 0, 3, 1)


def test_a_later_export_adds_its_new_messages_and_the_files_that_were_missing(imports, tmp_path):
    imports.run(later := chatgpt())
    later[0]["mapping"]["more"] = node("thanks", "assistant", "Welcome", at=30)
    later[0]["current_node"] = "more"
    report = imports.run(zipped(tmp_path / "a.zip", {"a/conversations.json": later} | GPT_FILES))
    assert (report.added, report.extended, report.messages, report.attachments) == (0, 2, 1, 2)
    assert imports.texts("Tides")[-2:] == ["Thanks", "Welcome"]
    assert imports.files(imports.chat("Pictures").messages[1])["buoy.png"] == RED


@pytest.mark.parametrize("parent", ["thanks", "reply", "edit"])
def test_a_message_deleted_here_stays_deleted_when_its_chat_has_grown(imports, parent):
    imports.run(later := chatgpt())
    imports.library.edit(imports.library.find("Tides"), lambda chat: chat.remove(chat.head))
    before = {message.text for message in imports.chat("Tides").messages.values()}
    later[0]["mapping"]["more"] = node(parent, "user", "And tomorrow?", at=30)
    later[0]["current_node"] = "more"
    assert (imports.run(later).messages, imports.run(later).messages) == (1, 0)
    after = {message.text for message in imports.chat("Tides").messages.values()}
    assert after == before | {"And tomorrow?"} and "Thanks" not in after


@pytest.mark.parametrize(
    "save",
    [
        lambda chats: json.dumps(chats, indent=2, ensure_ascii=False).encode("utf-8-sig"),
        lambda chats: json.dumps(chats, ensure_ascii=False).encode("utf-16"),
        lambda chats: "\r\n".join(map(json.dumps, chats)).encode(),
        lambda chats: json.dumps({"conversations": chats}).encode(),
        lambda chats: json.dumps(chats[1]).encode(),
    ],
)
def test_json_is_read_however_it_was_saved_again(imports, tmp_path, save):
    (tmp_path / "mine.txt").write_bytes(save(claude()))
    imports.run(tmp_path / "mine.txt")
    assert imports.texts("Café?")[0] == "Café?"


def test_a_damaged_conversation_or_message_costs_only_itself(imports):
    chats = [*chatgpt()[:1], {"title": "Odd", "mapping": 7}, None]
    chats[0]["mapping"]["reply"]["message"]["author"] = None
    chats[0]["mapping"]["thanks"]["message"]["content"]["parts"] = ["Half an emoji \ud83d"]
    chats[0]["mapping"]["retry"]["message"]["author"] = {"role": "critic"}
    names = {name for _, _, name in lost(imports.run(chats))}
    assert names == {"Odd", "number 3", "a damaged message", "a message by critic", "web"}
    assert imports.texts("Tides") == ["When is high tide?", "", "Half an emoji \ufffd"]


GOOD = {"conversations.json": claude()}


def lying_zip(path):
    """Its list says that the member is small."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("conversations.json", b" " * 10**7)
        packed.infolist()[0].file_size = 100


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda p: None, "does not exist"),
        (lambda p: p.write_text(""), "is empty"),
        (lambda p: p.write_text("<html>"), "is not JSON"),
        (lambda p: p.write_text('[{"uuid": "u"}]'), "no list of conversations"),
        (lambda p: p.write_text("[" + "0," * 10**6), "no list of conversations"),
        (lambda p: p.write_text(json.dumps(claude())[:-1]), "cut short"),
        (lambda p: p.write_text(json.dumps(claude()) * 2), "Extra data"),
        (lambda p: p.write_text("[" * 10**5), "too long or deep"),
        (lambda p: p.write_bytes(zipped(p, GOOD).read_bytes()[:-30]), "cut short"),
        (lambda p: zipped(p, GOOD | {"conversations-1.json": "[{"}), "cut short"),
        (lambda p: zipped(p, {"inner.zip": "PK"}), "holds no conversations.json"),
        (lambda p: zipped(p, GOOD | {"../file-a.png": RED}), "leads out"),
        (lambda p: zipped(p, GOOD | {"C:\\file-a.png": RED}), "leads out"),
        (lambda p: zipped(p, GOOD | {"chat.html": bytes(30 * 10**6)}), "would unpack to 30 MB"),
        (lambda p: zipped(p, GOOD, zipfile.ZIP_BZIP2), "unusual compression"),
        (lying_zip, "damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause_before_anything_is_saved(
    imports, tmp_path, make, cause
):
    make(path := tmp_path / "export")
    with pytest.raises(TermchatError, match=cause):
        imports.run(path)
    assert not imports.stored()


def test_json_past_the_limit_is_refused_in_a_zip_and_outside_one(imports, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_JSON_BYTES", 1000)
    for source in (claude(), zipped(tmp_path / "a.zip", GOOD)):
        with pytest.raises(TermchatError, match=r"limit of 1\.0 kB"):
            imports.run(source)


def test_neither_a_name_nor_a_link_reaches_a_file_outside_the_export(imports, tmp_path):
    (tmp_path / "secret.txt").write_text("hush")
    (folder := tmp_path / "export").mkdir()
    (folder / "file-Link.txt").symlink_to(tmp_path / "secret.txt")
    uploads = [{"id": "file-Link"}, {"id": "../secret.txt", "name": "../secret.txt"}]
    chat = gpt_chat("../../Sly", "q", q=node("root", "user", "Hi", attachments=uploads))
    (folder / "conversations.json").write_text(json.dumps([chat]))
    report = imports.run(folder)
    assert (report.added, report.attachments, len(report.losses)) == (1, 0, 2)
    assert [path.parent for path in imports.stored()] == [imports.library.folder]


def test_branches_cannot_multiply_a_small_file_into_a_huge_one(imports):
    ends = {str(number): node("long", "assistant", "end") for number in range(500)}
    report = imports.run(
        [gpt_chat("Fan", "0", long=node("root", "assistant", "x" * 10**5), **ends)]
    )
    assert lost(report) == {("", "conversation", "Fan")} and not imports.stored()


STEPS = st.lists(
    st.tuples(st.integers(-1, 9), st.sampled_from(["user", "assistant"]), st.booleans()),
    max_size=10,
)


@given(STEPS, st.integers(0, 9))
def test_any_tangle_of_steps_becomes_a_tree_that_loses_no_text(steps, head):
    chat = ForeignChat("Test", "key", "", head=str(head))
    for number, (parent, role, said) in enumerate(steps):
        chat.messages.append(ForeignMessage(str(number), str(parent), role, f"<{number}>" * said))
    tree, seen = join_steps(chat), {None: None}
    for key, message in tree.messages.items():
        assert message.text and (seen[message.parent], message.role) != ("assistant", "assistant")
        seen[key] = message.role
    assert tree.head in seen
    for step in filter(lambda step: step.text, chat.messages):
        assert {m.role for m in tree.messages.values() if step.text in m.text} == {step.role}


JUNK = st.sampled_from([None, True, -1, 1e300, float("nan"), "", "root", "\0\ud800", [], [7], {}])


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(max_examples=120)
@given(st.sampled_from([chatgpt, claude]), st.integers(0, 1), st.data())
def test_whatever_is_wrong_inside_a_conversation_it_opens_or_is_named(imports, make, number, data):
    for path in imports.stored():
        path.unlink()
    chat = make()[number]
    for holder, key in data.draw(st.lists(st.sampled_from(list(places(chat))), max_size=6)):
        holder[key] = data.draw(JUNK)
    report, before = imports.run([chat]), imports.stored()
    named = sum(loss.kind == "conversation" for _, loss in report.losses)
    assert [s.problem for s in imports.library.summaries()] == [""] * (1 - named)
    assert list(report.lines()) and imports.run([chat]).added == 0 and imports.stored() == before


def test_claudes_manifest_is_answered_with_what_to_download(tmp_path):
    names = ("projects-000.zip", "conversations-000.zip", "conversations-001.zip")
    files = [{"filename": name, "export_url": "https://example.invalid/x"} for name in names]
    (path := tmp_path / "manifest.json").write_text(json.dumps({"data_files": files}))
    with pytest.raises(TermchatError, match=r"of conversations-000.zip, conversations-001.zip in"):
        list(load_source(path))
