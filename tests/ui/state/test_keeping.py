import errno

import pytest

from termchat.core.errors import TermchatError
from termchat.core.protocol import Generate
from termchat.runtime.events import Noticed, SaveFailed
from termchat.runtime.models import recovery
from termchat.runtime.models.recovery import CrashRecovery
from termchat.ui.updates import SettingsChanged
from tests.support.samples import circle
from tests.support.scripted import failing_disk
from tests.ui.state.rig import after_a_crash, configure, open_rig


def append(path, text):
    with path.open("a") as file:
        file.write(f'\n[[messages]]\nrole = "user"\ntext = "{text}"\n')


async def test_a_message_is_on_disk_before_the_engine_sees_it(rig):
    seen = []
    rig.engine.on_submit = lambda c: isinstance(c, Generate) and seen.append(rig.saved_texts())
    await rig.send("One", "A")
    await rig.send("Two")
    assert seen == [["One", ""], ["One", "A", "Two", ""]]


async def test_a_streaming_reply_is_saved_as_interrupted_and_can_be_continued(rig):
    await rig.begin("Q")
    await rig.until(lambda: rig.saved_texts() == ["Q", "one two"])
    reopened = await open_rig(rig.chat.saver.path)
    assert reopened.branch[-1].finish == "interrupted"
    reopened.engine.replies.append(" three")
    await reopened.do(reopened.chat.resume(reopened.branch[-1]))
    assert reopened.texts == ["Q", "one two three"]


async def test_each_conversation_has_a_draft_that_one_tick_saves(rig, tmp_path):
    await rig.send("Q")
    path = rig.chat.saver.path
    rig.composer.type("For the old")
    await rig.do(rig.state.open(None))
    assert rig.draft == ""
    await rig.attach(circle(tmp_path / "red.png", "red"))
    rig.composer.type("For the new")
    await rig.tick()
    assert ((await open_rig(path)).draft, (await open_rig()).draft) == ("For the old", "")
    assert (await after_a_crash()).composer.draft == rig.composer.draft


async def test_a_waiting_message_is_on_disk_at_once_and_only_until_it_is_sent(rig, folders):
    await rig.begin("Q")
    await rig.send("Waiting")
    (saved,) = folders.sessions.glob(".drafts/*.toml")
    assert saved.read_text() == 'text = "Waiting"\n'
    await rig.finish()
    assert (await after_a_crash(rig.chat.saver.path)).draft == ""


async def test_a_file_still_being_attached_stays_with_the_conversation_that_was_left(rig, tmp_path):
    await rig.send("Q")
    left = rig.chat
    path = rig.chat.saver.path
    rig.chat.attacher.start([circle(tmp_path / "red.png", "red")])
    rig.state.open(None)
    await rig.until(lambda: not left.attacher.progress)
    assert rig.composer.draft.is_blank
    assert len((await open_rig(path)).composer.draft.attachments) == 1


@pytest.mark.parametrize("interrupted", [True, False])
async def test_only_an_interrupted_run_is_reopened(rig, folders, monkeypatch, interrupted):
    await rig.begin("Q")
    await rig.state.close(interrupted=interrupted)
    monkeypatch.setattr(recovery, "is_running", lambda _: False)
    marks = CrashRecovery(folders.state)
    assert marks.interrupted_session() == (rig.chat.saver.path if interrupted else None)
    assert marks.interrupted_session() is None
    reply = rig.saved().branch()[-1]
    assert (reply.text, reply.finish) == ("one two", "interrupted" if interrupted else "cancelled")


@pytest.mark.parametrize(
    ("code", "cause"), [(errno.ENOSPC, "No space"), (errno.EROFS, "Read-only")]
)
async def test_a_bad_disk_is_told_once_and_tried_again(rig, folders, code, cause):
    with failing_disk(folders.config, code):
        await rig.send("One", "A")
        await rig.send("Two", "B")
        await rig.tick()
        path = rig.chat.saver.path
        await rig.do(rig.state.open(None))
        assert rig.state.status.unsaved == "elsewhere"
    (failure,) = rig.told(SaveFailed)
    assert cause in failure.error.message
    await rig.tick()
    await rig.do(rig.state.open(path))
    assert rig.saved_texts() == ["One", "A", "Two", "B"]
    assert "saved again" in rig.told(Noticed)[-1].message


async def test_a_failed_autosave_is_told_too(rig, folders):
    await rig.begin("Q")
    with failing_disk(folders.sessions):
        await rig.until(lambda: rig.told(SaveFailed))
    await rig.until(lambda: rig.saved_texts() == ["Q", "one two"])


async def test_saving_elsewhere_takes_sent_and_unsent_attachments_along(seeing, folders, tmp_path):
    rig = await open_rig(model="seeing")
    await rig.attach(circle(tmp_path / "red.png", "red"))
    await rig.send("One", "A")
    await rig.attach(circle(tmp_path / "blue.png", "blue"))
    with failing_disk(folders.sessions):
        await rig.do(rig.saved_chats.rename(None, "Unsaved"))
        await rig.do(rig.saved_chats.save_as(str(target := tmp_path / "usb" / "kept.toml")))
        await rig.send("Two", "B")
    assert (rig.chat.saver.path, rig.chat.saver.problem) == (target, None)
    assert (rig.saved().title, rig.saved_texts()) == ("Unsaved", ["One", "A", "Two", "B"])
    files = [
        file for turn in rig.engine.of(Generate)[-1].prompt.messages for file in turn.attachments
    ]
    assert [file.source.parent.parent for file in files] == [target.parent] * 2


@pytest.mark.parametrize("action", ["save_as", "export"])
async def test_no_file_is_overwritten(rig, tmp_path, action):
    (taken := tmp_path / "taken").write_text("Theirs")
    with pytest.raises(TermchatError, match="exists already"):
        await getattr(rig.saved_chats, action)(*[None] * (action == "export"), str(taken))
    assert taken.read_text() == "Theirs"


async def test_two_windows_on_one_file_lose_nothing(rig):
    await rig.send("Shared", "S")
    other = await open_rig(rig.chat.saver.path)
    await rig.begin("Ours")
    await other.send("Theirs", "T")
    await rig.finish()
    await other.tick()
    expected = {"Shared", "S", "Ours", "one two three four", "Theirs", "T"}
    assert set(rig.saved_texts()) == expected
    assert {m.text for m in other.chat.conversation.messages.values()} == expected
    assert rig.texts[2:] == ["Ours", "one two three four"]


async def test_taking_a_message_back_spares_what_another_writer_built_on_it(plain):
    rig = await open_rig(hold_loads=True)
    await rig.send("Ours")
    other = await open_rig(rig.chat.saver.path)
    await other.send("Theirs", "T")
    await rig.tick()
    await rig.do(rig.state.stop())
    assert {"Theirs", "T"} <= set(rig.saved_texts())


async def test_an_outside_edit_is_shown(rig):
    await rig.send("Q", "A")
    rig.updates.clear()
    rig.chat.saver.path.write_text(
        rig.chat.saver.path.read_text().replace('title = "Q"', 'title = "Edited"')
    )
    append(rig.chat.saver.path, "Typed")
    await rig.tick()
    assert (rig.texts, rig.chat.conversation.title) == (["Q", "A", "Typed"], "Edited")
    assert rig.told(SettingsChanged)


async def test_a_stale_copy_saved_by_an_editor_in_mid_reply_loses_neither_side(rig):
    await rig.begin("Q")
    opened = rig.chat.saver.path.read_text()
    await rig.until(lambda: "one two" in rig.saved_texts())
    rig.chat.saver.path.write_text(opened)
    append(rig.chat.saver.path, "Typed")
    rig.engine.release()
    await rig.until(lambda: {"Typed", "one two three"} <= set(rig.saved_texts()))
    await rig.finish()
    assert sorted(rig.saved_texts()) == ["Q", "Typed", "one two three four"]


async def test_a_file_broken_in_an_editor_is_not_overwritten(rig):
    await rig.send("Q", "A")
    whole = rig.chat.saver.path.read_text()
    rig.chat.saver.path.write_text(whole + "[[oops")
    await rig.send("More", "B")
    assert rig.chat.saver.path.name in rig.told(SaveFailed)[0].error.message
    assert rig.chat.saver.path.read_text() == whole + "[[oops"
    rig.chat.saver.path.write_text(whole)
    await rig.tick()
    assert rig.saved_texts() == ["Q", "A", "More", "B"]


async def test_opening_a_broken_file_interrupts_nothing(rig, tmp_path):
    (broken := tmp_path / "broken.toml").write_text("[[oops")
    await rig.begin("Q")
    with pytest.raises(TermchatError, match=r"broken\.toml"):
        await rig.do(rig.state.open(broken))
    await rig.finish()
    assert rig.texts == ["Q", "one two three four"]


async def test_a_conversation_with_a_missing_attachment_carries_on(seeing, folders, tmp_path):
    rig = await open_rig(model="seeing")
    await rig.attach(circle(tmp_path / "red.png", "red"))
    await rig.send("Q", "A")
    (attachment,) = rig.branch[0].attachments
    (folders.sessions / attachment.path).unlink()
    resumed = await open_rig(rig.chat.saver.path)
    await resumed.send("More", "B")
    assert resumed.chat.saver.locate(attachment) is None
    assert resumed.texts == ["Q", "A", "More", "B"]


async def test_trashing_the_open_conversation_can_be_undone(rig):
    await rig.begin("Q")
    path = rig.chat.saver.path
    await rig.do(rig.saved_chats.trash(path))
    await rig.tick()
    assert (rig.texts, path.exists()) == ([], False)
    await rig.do(rig.saved_chats.restore())
    await rig.do(rig.saved_chats.restore())
    assert [each.message for each in rig.told(Noticed)] == ["There is no deletion to undo."]
    assert (await open_rig(path)).texts == ["Q", "one two"]


async def test_two_windows_on_a_new_conversation_keep_both_drafts(plain):
    windows = [await open_rig(model="plain"), await open_rig(model="plain")]
    for window, text in zip(windows, ("First", "Second"), strict=True):
        window.composer.type(text)
        await window.tick()
    for window in reversed(windows):
        await window.state.close()
    assert (await open_rig(model="plain")).draft == "Second\n\nFirst"


async def test_three_windows_on_one_conversation_neither_lose_nor_double_a_draft(rig):
    await rig.send("Q")
    rig.composer.type("Old")
    await rig.state.close()
    windows = [await open_rig(rig.chat.saver.path) for _ in range(3)]
    for number, window in enumerate(windows):
        window.composer.type(f"{window.draft} {number}".strip())
        await window.tick()
    for window in windows:
        await window.state.close()
    assert sorted((await open_rig(rig.chat.saver.path)).draft.split("\n\n")) == ["1", "2", "Old 0"]


async def test_a_reply_records_the_settings_that_came_from_the_config_and_the_model(plain, folders):
    configure(folders, "think = false\n[sampling]\ntemperature = 0.3")
    rig = await open_rig(model="plain", sampling={"top_p": 0.5})
    await rig.send("Q")
    reply = rig.saved().branch()[-1]
    assert (reply.sampling, reply.think) == ({"top_k": 7, "temperature": 0.3, "top_p": 0.5}, "off")


@pytest.mark.parametrize("typed", ["", "Same"])
async def test_a_new_search_ends_the_one_before(rig, typed):
    for _ in range(3):
        await rig.send("Same")
        await rig.do(rig.state.open(None))
    earlier = await rig.saved_chats.hits(typed)
    assert next(earlier).summary.title == "Same"
    later = await rig.saved_chats.hits(typed)
    assert (len(list(earlier)), len(list(later))) == (0, 3)
