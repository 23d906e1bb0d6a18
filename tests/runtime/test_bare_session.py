"""What a `Session` can do with no front at all."""

import pytest

from termchat.core.message import Message
from termchat.runtime.runtime import Runtime
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.workspace import Flags, Workspace
from termchat.store.sessions.file import SessionFile
from tests.support.scripted import ScriptedEngine, install
from tests.support.settling import settle


@pytest.fixture
def engine():
    return ScriptedEngine()


@pytest.fixture
async def session(folders, engine):
    """A conversation of two questions and their replies, whose ids are 1 to 4."""
    install(folders.models, "plain")
    install(folders.models, "other")
    runtime = Runtime(Workspace(flags := Flags("plain")), engine.start)
    session = Session(runtime, Overlay.of(flags))
    session.use(runtime.starting_model())
    engine.replies += ["A1", "A2", "New", "Newer"]
    for text in ("Q1", "Q2"):
        await session.send(Message.of("user", text)).task
    yield session
    await runtime.close()


async def saved(session):
    await settle(session.runtime)
    return SessionFile(session.saver.path).read()


async def texts(session):
    return [message.text for message in (await saved(session)).branch()]


async def test_a_retry_adds_a_branch(session):
    await session.retry(session.conversation.messages[4])
    assert await texts(session) == ["Q1", "A1", "Q2", "New"]
    await session.switch(session.conversation.head, -1)
    assert await texts(session) == ["Q1", "A1", "Q2", "A2"]


async def test_an_edited_question_is_answered_and_an_edited_reply_is_not(session):
    await session.edit(3, Message.of("user", "Q3"))
    assert await texts(session) == ["Q1", "A1", "Q3", "New"]
    assert await session.edit(2, Message.of("user", "Mine")) is None
    assert await texts(session) == ["Q1", "Mine"]
    assert len((await saved(session)).messages) == 7


async def test_a_deletion_stops_the_reply_and_can_be_undone(session, engine):
    engine.hold_replies = True
    await session.send(Message.of("user", "Q3")).accepted.wait()
    assert await session.delete(3) == 4
    assert await texts(session) == ["Q1", "A1"] and not engine.replying
    assert await session.undo_delete()
    assert await texts(session) == ["Q1", "A1", "Q2", "A2", "Q3", ""]


async def test_a_comparison_goes_on_with_the_chosen_reply_and_its_model(session):
    other = session.runtime.model(session.runtime.resolver.resolve("other"))
    comparison = session.compare([other])
    await comparison.turns[0].task
    assert [reply.message.text for reply in comparison.replies] == ["A2", "New"]
    comparison.choose(1)
    await session.close_comparison()
    assert await texts(session) == ["Q1", "A1", "Q2", "New"]
    assert session.model is other and (await saved(session)).model == "other"


async def test_a_summary_covers_the_older_turns_and_removes_nothing(session):
    assert [message.text for message in await session.compact()] == ["Q1", "A1"]
    assert [message.summary for message in (await saved(session)).branch()] == ["", "New", "", ""]


async def test_an_edited_reply_and_a_compared_question_count_as_unsaved_until_on_disk(session):
    await session.edit(4, Message.of("user", "Mine"))
    session.compare([session.model] * 2, Message.of("user", "Q3"), session.conversation.head)
    assert [message.text for message in session.being_saved] == ["Mine", "Q3"]
    assert (await texts(session))[3:5] == ["Mine", "Q3"] and not session.being_saved
