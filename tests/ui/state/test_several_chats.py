"""Replies that go on out of sight, and the models of chats that are only looked at."""

import pytest

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError, TermchatError
from termchat.runtime.events import Failed, ReplyGrew
from termchat.store.sessions.file import SessionFile
from termchat.ui.updates import ContextOutgrown, ModelWanted
from tests.ui.state.rig import after_a_crash, open_rig


def on_disk(path):
    return SessionFile(path).read().branch()


async def left_replying(rig, text="Q"):
    await rig.begin(text)
    path = rig.chat.saver.path
    await rig.do(rig.state.open(None))
    return path


async def test_a_reply_goes_on_in_a_chat_that_was_left_and_is_saved_as_it_goes(rig):
    path = await left_replying(rig)
    rig.updates.clear()
    rig.engine.release(1)
    await rig.until(lambda: on_disk(path)[-1].text == "one two three")
    assert rig.state.status.elsewhere == {path: "replying"}
    await rig.finish()
    assert (on_disk(path)[-1].text, on_disk(path)[-1].finish) == ("one two three four", "stop")
    assert rig.state.status.elsewhere == {path: "finished"} and not rig.told(ReplyGrew)
    await rig.do(rig.state.open(rig.state.chats.previous))
    assert rig.texts == ["Q", "one two three four"] and not rig.state.status.elsewhere


async def test_two_chats_write_at_once_and_stopping_one_leaves_the_other(rig):
    path = await left_replying(rig)
    await rig.begin("R", "a b c", released=0)
    assert rig.engine.replying == 2
    await rig.do(rig.state.stop())
    await rig.do(rig.state.open(path))
    assert rig.chat.branch().streaming == rig.branch[-1].id
    await rig.finish()
    assert rig.texts == ["Q", "one two three four"]


async def test_back_goes_to_and_fro_and_passes_over_a_deleted_chat(rig):
    with pytest.raises(TermchatError, match="No other conversation"):
        await rig.do(rig.state.open(rig.state.chats.previous))
    paths = []
    for text in "ABC":
        await rig.do(rig.state.open(None)) if paths else None
        await rig.send(text)
        paths.append(rig.chat.saver.path)
    for expected in (paths[1], paths[2]):
        await rig.do(rig.state.open(rig.state.chats.previous))
        assert rig.chat.saver.path == expected
    await rig.do(rig.saved_chats.trash(paths[1]))
    assert rig.state.chats.previous == paths[0]


async def test_choosing_another_model_leaves_the_reply_to_its_own(rig, seeing):
    await rig.begin("Q")
    await rig.do(rig.state.use_model("seeing"))
    await rig.finish()
    await rig.send("R")
    assert [(m.model, m.finish) for m in rig.branch[1::2]] == [
        ("plain", "stop"),
        ("seeing", "stop"),
    ]
    assert rig.engine.loaded == ["plain", "seeing"]


async def test_unloading_spares_a_model_that_replies_elsewhere(rig, seeing):
    await left_replying(rig)
    await rig.do(rig.state.use_model("seeing"))
    await rig.do(rig.state.unload())
    assert rig.engine.loaded == ["plain"] and rig.engine.replying


@pytest.mark.parametrize(("interrupted", "finish"), [(False, "cancelled"), (True, "interrupted")])
async def test_quitting_keeps_every_partial_reply(rig, interrupted, finish):
    first = await left_replying(rig)
    await rig.begin("R", "a b c", released=0)
    rig.engine.release(1, which=1)
    await rig.state.close(interrupted=interrupted)
    replies = [on_disk(path)[-1] for path in (first, rig.chat.saver.path)]
    assert [(m.text, m.finish) for m in replies] == [("one two", finish), ("a", finish)]


async def test_a_waiting_message_is_sent_out_of_sight(rig):
    await rig.begin("Q")
    await rig.send("R", "B")
    path = rig.chat.saver.path
    await rig.do(rig.state.open(None))
    await rig.finish()
    assert [m.text for m in on_disk(path)] == ["Q", "one two three four", "R", "B"]


async def test_a_failure_out_of_sight_names_its_chat(rig):
    path = await left_replying(rig, "Pier repairs")
    rig.engine.fail(TermchatError("engine", "Out of memory."))
    await rig.settle()
    assert rig.told(Failed)[-1].error.message == "Pier repairs: Out of memory."
    assert rig.state.status.elsewhere == {path: "failed"}


async def test_a_question_about_a_chat_waits_for_the_return_to_it(rig):
    path = await left_replying(rig)
    rig.engine.fail(ContextOverflowError(1500, 1024))
    await rig.settle()
    assert not rig.told(ContextOutgrown)
    await rig.do(rig.state.open(path))
    assert len(rig.told(ContextOutgrown)) == 1


async def test_a_first_message_refused_out_of_sight_comes_back_to_the_composer(plain):
    rig = await open_rig(model="plain", hold_loads=True)
    rig.engine.load_errors.append(TermchatError("model", "Broken."))
    await rig.send("Precious")
    await rig.do(rig.state.open(None))
    rig.engine.finish_load()
    await rig.settle()
    assert rig.draft == (await after_a_crash()).draft == "Precious"
    await rig.tick()
    assert list(rig.state.chats) == [rig.chat]


async def test_a_chat_that_is_replying_can_be_renamed_and_deleted_from_the_list(rig):
    path = await left_replying(rig)
    await rig.do(rig.saved_chats.rename(path, "Renamed"))
    await rig.do(rig.saved_chats.trash(path))
    await rig.state.close()
    assert not path.exists() and not rig.engine.replying
    await rig.do(rig.saved_chats.restore())
    restored = SessionFile(path).read()
    assert (restored.title, restored.branch()[-1].text) == ("Renamed", "one two")


@pytest.fixture
async def old_chat(seeing):
    earlier = await open_rig(model="seeing")
    await earlier.send("Q")
    await earlier.state.close()
    return earlier.chat.saver.path


async def test_looking_at_an_old_chat_loads_nothing_and_changes_no_habit(old_chat, rig):
    await rig.do(rig.state.open(old_chat))
    rig.composer.type("/chats")
    await rig.tick()
    assert rig.state.status.model == "seeing" and len(rig.engine.of(p.Load)) == 1
    await rig.do(rig.state.open(None))
    assert rig.state.status.model == rig.state.resolver.usual() == "plain"


async def test_writing_in_an_old_chat_loads_its_model_and_sending_makes_it_the_usual_one(
    old_chat, rig
):
    await rig.do(rig.state.open(old_chat))
    rig.composer.type("And")
    await rig.until(lambda: rig.state.model.info)
    assert rig.state.resolver.usual() == "plain"
    await rig.send("And then?")
    await rig.do(rig.state.open(None))
    assert rig.state.status.model == rig.state.resolver.usual() == "seeing"


async def test_a_missing_model_is_mentioned_only_when_it_is_needed(old_chat, seeing, plain):
    seeing.unlink()
    rig = await open_rig(model="plain")
    await rig.do(rig.state.open(old_chat))
    assert not rig.told(ModelWanted)
    assert not await rig.send("More")
    assert "seeing" in rig.told(ModelWanted)[0].reason and rig.draft == "More"
