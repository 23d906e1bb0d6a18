import errno

import pytest

from termchat.core.errors import TermchatError
from termchat.core.protocol import Generate
from termchat.runtime import recovery
from termchat.runtime.events import Noticed, SaveFailed
from termchat.runtime.recovery import CrashRecovery
from termchat.ui.state.updates import SettingsChanged
from tests.support.samples import circle
from tests.support.scripted import failing_disk
from tests.ui.state.rig import Rig, after_a_crash, configure


def append(path, text):
    with path.open("a") as file:
        file.write(f'\n[[messages]]\nrole = "user"\ntext = "{text}"\n')


def test_a_message_is_on_disk_before_the_engine_sees_it(rig):
    seen = []
    rig.engine.on_submit = lambda c: isinstance(c, Generate) and seen.append(rig.saved_texts())
    rig.send("One", "A")
    rig.send("Two")
    assert seen == [["One", ""], ["One", "A", "Two", ""]]


def test_a_streaming_reply_is_saved_as_interrupted_and_can_be_continued(rig):
    rig.begin("Q")
    rig.until(lambda: rig.saved_texts() == ["Q", "one two"])
    reopened = Rig(rig.chat.saver.path)
    assert reopened.branch[-1].finish == "interrupted"
    reopened.engine.replies.append(" three")
    reopened.chat.resume(reopened.branch[-1])
    reopened.state.pump.deliver()
    assert reopened.texts == ["Q", "one two three"]


def test_each_conversation_has_a_draft_that_one_tick_saves(rig, tmp_path):
    rig.send("Q")
    path = rig.chat.saver.path
    rig.composer.type("For the old")
    rig.state.open(None)
    assert rig.draft == ""
    rig.attach(circle(tmp_path / "red.png", "red"))
    rig.composer.type("For the new")
    rig.state.tick()
    assert (Rig(path).draft, Rig().draft) == ("For the old", "")
    assert after_a_crash().composer.draft == rig.composer.draft


def test_a_waiting_message_is_on_disk_at_once_and_only_until_it_is_sent(rig, folders):
    rig.begin("Q")
    rig.send("Waiting")
    (saved,) = folders.sessions.glob(".drafts/*.toml")
    assert saved.read_text() == 'text = "Waiting"\n'
    rig.finish()
    assert after_a_crash(rig.chat.saver.path).draft == ""


def test_a_file_still_being_attached_stays_with_the_conversation_that_was_left(rig, tmp_path):
    rig.send("Q")
    left = rig.chat
    path = rig.chat.saver.path
    rig.chat.attach([circle(tmp_path / "red.png", "red")])
    rig.state.open(None)
    rig.until(lambda: not left.attacher.progress)
    assert rig.composer.draft.is_blank
    assert len(Rig(path).composer.draft.attachments) == 1


@pytest.mark.parametrize("interrupted", [True, False])
def test_only_an_interrupted_run_is_reopened(rig, folders, monkeypatch, interrupted):
    rig.begin("Q")
    rig.state.close(interrupted=interrupted)
    monkeypatch.setattr(recovery, "is_running", lambda _: False)
    marks = CrashRecovery(folders.state)
    assert marks.interrupted_session() == (rig.chat.saver.path if interrupted else None)
    assert marks.interrupted_session() is None
    reply = rig.saved().branch()[-1]
    assert (reply.text, reply.finish) == ("one two", "interrupted" if interrupted else "cancelled")


@pytest.mark.parametrize(
    ("code", "cause"), [(errno.ENOSPC, "No space"), (errno.EROFS, "Read-only")]
)
def test_a_bad_disk_is_told_once_and_tried_again(rig, folders, code, cause):
    with failing_disk(folders.config, code):
        rig.send("One", "A")
        rig.send("Two", "B")
        rig.state.tick()
        path = rig.chat.saver.path
        rig.state.open(None)
        assert rig.state.status.unsaved == "elsewhere"
    (failure,) = rig.told(SaveFailed)
    assert cause in failure.error.message
    rig.state.tick()
    rig.state.open(path)
    assert rig.saved_texts() == ["One", "A", "Two", "B"]
    assert "saved again" in rig.told(Noticed)[-1].message


def test_a_failed_autosave_is_told_too(rig, folders):
    rig.begin("Q")
    with failing_disk(folders.sessions):
        rig.until(lambda: rig.told(SaveFailed))
    rig.until(lambda: rig.saved_texts() == ["Q", "one two"])


def test_saving_elsewhere_takes_sent_and_unsent_attachments_along(seeing, folders, tmp_path):
    rig = Rig(model="seeing")
    rig.attach(circle(tmp_path / "red.png", "red"))
    rig.send("One", "A")
    rig.attach(circle(tmp_path / "blue.png", "blue"))
    with failing_disk(folders.sessions):
        rig.saved_chats.rename(None, "Unsaved")
        rig.saved_chats.save_as(str(target := tmp_path / "usb" / "kept.toml"))
        rig.send("Two", "B")
    assert (rig.chat.saver.path, rig.chat.saver.problem) == (target, None)
    assert (rig.saved().title, rig.saved_texts()) == ("Unsaved", ["One", "A", "Two", "B"])
    files = [
        file for turn in rig.engine.of(Generate)[-1].prompt.messages for file in turn.attachments
    ]
    assert [file.source.parent.parent for file in files] == [target.parent] * 2


@pytest.mark.parametrize("action", ["save_as", "export"])
def test_no_file_is_overwritten(rig, tmp_path, action):
    (taken := tmp_path / "taken").write_text("Theirs")
    with pytest.raises(TermchatError, match="exists already"):
        getattr(rig.saved_chats, action)(*[None] * (action == "export"), str(taken))
    assert taken.read_text() == "Theirs"


def test_two_windows_on_one_file_lose_nothing(rig):
    rig.send("Shared", "S")
    other = Rig(rig.chat.saver.path)
    rig.begin("Ours")
    other.send("Theirs", "T")
    rig.finish()
    other.state.tick()
    expected = {"Shared", "S", "Ours", "one two three four", "Theirs", "T"}
    assert set(rig.saved_texts()) == expected
    assert {m.text for m in other.chat.conversation.messages.values()} == expected
    assert rig.texts[2:] == ["Ours", "one two three four"]


def test_taking_a_message_back_spares_what_another_writer_built_on_it(plain):
    rig = Rig(hold_loads=True)
    rig.send("Ours")
    Rig(rig.chat.saver.path).send("Theirs", "T")
    rig.state.tick()
    rig.state.stop()
    assert {"Theirs", "T"} <= set(rig.saved_texts())


def test_an_outside_edit_is_shown(rig):
    rig.send("Q", "A")
    rig.updates.clear()
    rig.chat.saver.path.write_text(
        rig.chat.saver.path.read_text().replace('title = "Q"', 'title = "Edited"')
    )
    append(rig.chat.saver.path, "Typed")
    rig.state.tick()
    assert (rig.texts, rig.chat.conversation.title) == (["Q", "A", "Typed"], "Edited")
    assert rig.told(SettingsChanged)


def test_a_stale_copy_saved_by_an_editor_in_mid_reply_loses_neither_side(rig):
    rig.begin("Q")
    opened = rig.chat.saver.path.read_text()
    rig.until(lambda: "one two" in rig.saved_texts())
    rig.chat.saver.path.write_text(opened)
    append(rig.chat.saver.path, "Typed")
    rig.engine.release()
    rig.until(lambda: {"Typed", "one two three"} <= set(rig.saved_texts()))
    rig.finish()
    assert sorted(rig.saved_texts()) == ["Q", "Typed", "one two three four"]


def test_a_file_broken_in_an_editor_is_not_overwritten(rig):
    rig.send("Q", "A")
    whole = rig.chat.saver.path.read_text()
    rig.chat.saver.path.write_text(whole + "[[oops")
    rig.send("More", "B")
    assert rig.chat.saver.path.name in rig.told(SaveFailed)[0].error.message
    assert rig.chat.saver.path.read_text() == whole + "[[oops"
    rig.chat.saver.path.write_text(whole)
    rig.state.tick()
    assert rig.saved_texts() == ["Q", "A", "More", "B"]


def test_opening_a_broken_file_interrupts_nothing(rig, tmp_path):
    (broken := tmp_path / "broken.toml").write_text("[[oops")
    rig.begin("Q")
    with pytest.raises(TermchatError, match=r"broken\.toml"):
        rig.state.open(broken)
    rig.finish()
    assert rig.texts == ["Q", "one two three four"]


def test_a_conversation_with_a_missing_attachment_carries_on(seeing, folders, tmp_path):
    rig = Rig(model="seeing")
    rig.attach(circle(tmp_path / "red.png", "red"))
    rig.send("Q", "A")
    (attachment,) = rig.branch[0].attachments
    (folders.sessions / attachment.path).unlink()
    resumed = Rig(rig.chat.saver.path)
    resumed.send("More", "B")
    assert resumed.chat.saver.locate(attachment) is None
    assert resumed.texts == ["Q", "A", "More", "B"]


def test_trashing_the_open_conversation_can_be_undone(rig):
    rig.begin("Q")
    path = rig.chat.saver.path
    rig.saved_chats.trash(path)
    rig.state.pump.deliver()
    rig.state.tick()
    assert (rig.texts, path.exists()) == ([], False)
    rig.saved_chats.restore()
    rig.saved_chats.restore()
    assert [each.message for each in rig.told(Noticed)] == ["There is no deletion to undo."]
    assert Rig(path).texts == ["Q", "one two"]


def test_two_windows_on_a_new_conversation_keep_both_drafts(plain):
    windows = [Rig(model="plain"), Rig(model="plain")]
    for window, text in zip(windows, ("First", "Second"), strict=True):
        window.composer.type(text)
        window.state.tick()
    for window in reversed(windows):
        window.state.close()
    assert Rig(model="plain").draft == "Second\n\nFirst"


def test_three_windows_on_one_conversation_neither_lose_nor_double_a_draft(rig):
    rig.send("Q")
    rig.composer.type("Old")
    rig.state.close()
    windows = [Rig(rig.chat.saver.path) for _ in range(3)]
    for number, window in enumerate(windows):
        window.composer.type(f"{window.draft} {number}".strip())
        window.state.tick()
    for window in windows:
        window.state.close()
    assert sorted(Rig(rig.chat.saver.path).draft.split("\n\n")) == ["1", "2", "Old 0"]


def test_a_reply_records_the_settings_that_came_from_the_config_and_the_model(plain, folders):
    configure(folders, "think = false\n[sampling]\ntemperature = 0.3")
    rig = Rig(model="plain", sampling={"top_p": 0.5})
    rig.send("Q")
    reply = rig.saved().branch()[-1]
    assert (reply.sampling, reply.think) == ({"top_k": 7, "temperature": 0.3, "top_p": 0.5}, "off")


@pytest.mark.parametrize("typed", ["", "Same"])
def test_a_new_search_ends_the_one_before(rig, typed):
    for _ in range(3):
        rig.send("Same")
        rig.state.open(None)
    earlier = rig.saved_chats.hits(typed)
    assert next(earlier).summary.title == "Same"
    later = rig.saved_chats.hits(typed)
    assert (len(list(earlier)), len(list(later))) == (0, 3)
