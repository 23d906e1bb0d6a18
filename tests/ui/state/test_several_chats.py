"""Replies that go on out of sight, and the models of chats that are only looked at."""

import pytest

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.runtime.events import Failed, ReplyGrew
from termchat.store.sessions.file import SessionFile
from termchat.ui.state.updates import ContextOutgrown, ModelWanted
from tests.ui.state.rig import Rig


def on_disk(path):
    return SessionFile(path).read().branch()


def left_replying(rig, text="Q"):
    rig.begin(text)
    path = rig.chat.saver.path
    rig.state.open(None)
    return path


def test_a_reply_goes_on_in_a_chat_that_was_left_and_is_saved_as_it_goes(rig):
    path = left_replying(rig)
    rig.updates.clear()
    rig.engine.release(1)
    rig.until(lambda: on_disk(path)[-1].text == "one two three")
    assert rig.state.status.elsewhere == {path: "replying"}
    rig.finish()
    assert (on_disk(path)[-1].text, on_disk(path)[-1].finish) == ("one two three four", "stop")
    assert rig.state.status.elsewhere == {path: "finished"} and not rig.told(ReplyGrew)
    rig.state.open(rig.state.chats.previous)
    assert rig.texts == ["Q", "one two three four"] and not rig.state.status.elsewhere


def test_two_chats_write_at_once_and_stopping_one_leaves_the_other(rig):
    path = left_replying(rig)
    rig.begin("R", "a b c", released=0)
    assert rig.engine.replying == 2
    rig.state.stop()
    rig.state.open(path)
    assert rig.chat.branch().streaming == rig.branch[-1].id
    rig.finish()
    assert rig.texts == ["Q", "one two three four"]


def test_back_goes_to_and_fro_and_passes_over_a_deleted_chat(rig):
    with pytest.raises(TermchatError, match="No other conversation"):
        rig.state.open(rig.state.chats.previous)
    paths = []
    for text in "ABC":
        rig.state.open(None) if paths else None
        rig.send(text)
        paths.append(rig.chat.saver.path)
    for expected in (paths[1], paths[2]):
        rig.state.open(rig.state.chats.previous)
        assert rig.chat.saver.path == expected
    rig.saved_chats.trash(paths[1])
    assert rig.state.chats.previous == paths[0]


def test_choosing_another_model_leaves_the_reply_to_its_own(rig, seeing):
    rig.begin("Q")
    rig.state.use_model("seeing")
    rig.finish()
    rig.send("R")
    assert [(m.model, m.finish) for m in rig.branch[1::2]] == [
        ("plain", "stop"),
        ("seeing", "stop"),
    ]
    assert rig.engine.loaded == ["plain", "seeing"]


def test_unloading_spares_a_model_that_replies_elsewhere(rig, seeing):
    left_replying(rig)
    rig.state.use_model("seeing")
    rig.state.pump.deliver()
    rig.state.unload()
    assert rig.engine.loaded == ["plain"] and rig.engine.replying


@pytest.mark.parametrize(("interrupted", "finish"), [(False, "cancelled"), (True, "interrupted")])
def test_quitting_keeps_every_partial_reply(rig, interrupted, finish):
    first = left_replying(rig)
    rig.begin("R", "a b c", released=0)
    rig.engine.release(1, which=1)
    rig.state.close(interrupted=interrupted)
    replies = [on_disk(path)[-1] for path in (first, rig.chat.saver.path)]
    assert [(m.text, m.finish) for m in replies] == [("one two", finish), ("a", finish)]


def test_a_waiting_message_is_sent_out_of_sight(rig):
    rig.begin("Q")
    rig.send("R", "B")
    path = rig.chat.saver.path
    rig.state.open(None)
    rig.finish()
    assert [m.text for m in on_disk(path)] == ["Q", "one two three four", "R", "B"]


def test_a_failure_out_of_sight_names_its_chat(rig):
    path = left_replying(rig, "Pier repairs")
    rig.engine.fail(TermchatError("engine", "Out of memory."))
    rig.state.pump.deliver()
    assert rig.told(Failed)[-1].error.message == "Pier repairs: Out of memory."
    assert rig.state.status.elsewhere == {path: "failed"}


def test_a_question_about_a_chat_waits_for_the_return_to_it(rig):
    path = left_replying(rig)
    rig.engine.fail(ContextOverflowError(1500, 1024))
    rig.state.pump.deliver()
    assert not rig.told(ContextOutgrown)
    rig.state.open(path)
    assert len(rig.told(ContextOutgrown)) == 1


def test_a_first_message_refused_out_of_sight_comes_back_to_the_composer(plain):
    rig = Rig(model="plain", hold_loads=True)
    rig.engine.load_errors.append(TermchatError("model", "Broken."))
    rig.send("Precious")
    rig.state.open(None)
    rig.engine.finish_load()
    rig.state.pump.deliver()
    assert rig.draft == "Precious" and list(rig.state.chats) == [rig.chat]


def test_a_chat_that_is_replying_can_be_renamed_and_deleted_from_the_list(rig):
    path = left_replying(rig)
    rig.saved_chats.rename(path, "Renamed")
    rig.saved_chats.trash(path)
    rig.state.pump.deliver()
    rig.state.close()
    assert not path.exists() and not rig.engine.replying
    rig.saved_chats.restore()
    restored = SessionFile(path).read()
    assert (restored.title, restored.branch()[-1].text) == ("Renamed", "one two")


@pytest.fixture
def old_chat(seeing):
    earlier = Rig(model="seeing")
    earlier.send("Q")
    earlier.state.close()
    return earlier.chat.saver.path


def test_looking_at_an_old_chat_loads_nothing_and_changes_no_habit(old_chat, rig):
    rig.state.open(old_chat)
    rig.composer.type("/chats")
    rig.state.tick()
    assert rig.state.status.model == "seeing" and len(rig.engine.of(p.Load)) == 1
    rig.state.open(None)
    assert rig.state.status.model == rig.state.resolver.usual() == "plain"


def test_writing_in_an_old_chat_loads_its_model_and_sending_makes_it_the_usual_one(old_chat, rig):
    rig.state.open(old_chat)
    rig.composer.type("And")
    rig.until(lambda: rig.state.model.info)
    assert rig.state.resolver.usual() == "plain"
    rig.send("And then?")
    rig.state.open(None)
    assert rig.state.status.model == rig.state.resolver.usual() == "seeing"


def test_a_missing_model_is_mentioned_only_when_it_is_needed(old_chat, seeing, plain):
    seeing.unlink()
    rig = Rig(model="plain")
    rig.state.open(old_chat)
    assert not rig.told(ModelWanted)
    assert not rig.send("More")
    assert "seeing" in rig.told(ModelWanted)[0].reason and rig.draft == "More"
