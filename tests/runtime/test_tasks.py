"""Background work keeps its order, and an unexpected failure in it ends nothing else."""

import asyncio
import threading
import time
from functools import partial
from unittest import mock

import pytest

from termchat.core import protocol as p
from termchat.core.message import Message
from termchat.runtime import events
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.tasks import Writes, in_thread
from termchat.runtime.turn.turn import TurnState
from termchat.store.sessions.file import SessionFile
from tests.runtime.rig import Rig


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def session(rig):
    opened = Session(rig.runtime, Overlay())
    opened.use(rig.model())
    return opened


async def test_writes_keep_their_order_past_a_slow_one_and_a_failed_one():
    writes, written = Writes(patient=True), []

    def write(number):
        time.sleep(0.05 if number == 0 else 0)
        written.append(number)
        return 1 / (number - 2)

    submitted = [writes.submit(partial(write, number)) for number in range(5)]
    outcomes = await asyncio.gather(*submitted, return_exceptions=True)
    assert written == [0, 1, 2, 3, 4] and isinstance(outcomes[2], ZeroDivisionError)


async def test_a_write_outlasts_its_caller_and_closing_waits_for_it(rig):
    go, written = threading.Event(), []
    rig.runtime.writes.submit(go.wait).cancel()
    rig.runtime.writes.submit(lambda: written.append("last")).cancel()
    threading.Timer(0.05, go.set).start()
    await rig.runtime.close()
    assert written == ["last"]


async def test_a_turn_that_is_stopped_before_its_first_step_is_taken_back(rig, session, folders):
    heard = []
    session.observer = heard.append
    turn = session.send(Message.of("user", "Hi"))
    turn.stop()
    await rig.settle()
    assert (turn.state, heard[-1].reason) == (TurnState.WITHDRAWN, "cancelled")
    assert events.QuestionReturned(turn.request.question, None) in heard
    assert not session.conversation.messages and not list(folders.sessions.glob("*.toml"))
    assert rig.engine.commands.empty()


async def test_an_unexpected_exception_in_a_job_is_reported_and_others_go_on(rig, unexpected):
    heard = []
    rig.runtime.observer = heard.append
    rig.runtime.tasks.start(in_thread(int, "seven"))
    other = rig.runtime.tasks.start(in_thread(int, "7"))
    await rig.settle()
    (failed,) = (event for event in heard if isinstance(event, events.Failed))
    assert "ValueError" in failed.error.message and "Traceback" in unexpected.pop()
    assert other.result() == 7


@pytest.mark.parametrize("error", [RuntimeError("odd"), ValueError("odd")])
async def test_an_unexpected_exception_in_a_save_is_reported_and_the_text_is_kept(
    rig, session, error, unexpected
):
    heard = []
    session.observer = heard.append
    with mock.patch.object(SessionFile, "write", side_effect=error):
        session.send(Message.of("user", "Hi"))
        await rig.load()
        id_ = rig.engine.expect(p.Generate).id
        await rig.post(p.TokenGenerated(id_, "Hello"), p.ReplyFinished(id_, "stop"))
    (failed,) = (event for event in heard if isinstance(event, events.SaveFailed))
    assert "Hello" in session.saver.problem.rescue.read_text()
    assert repr(error) in failed.error.message and "odd" in unexpected[0]
    unexpected.clear()
    session.saver.tick()
    await rig.settle()
    assert [m.text for m in SessionFile(session.saver.path).read().branch()] == ["Hi", "Hello"]


async def test_an_unexpected_exception_in_a_turn_ends_it_with_its_text_kept(
    rig, session, unexpected
):
    turn = session.send(Message.of("user", "Hi"))
    turn.observers.append(lambda event: isinstance(event, events.ReplyGrew) and 1 / 0)
    await rig.load()
    id_ = rig.engine.expect(p.Generate).id
    await rig.post(p.TokenGenerated(id_, "Hel"))
    saved = SessionFile(session.saver.path).read().branch()[-1]
    assert (saved.text, saved.finish) == ("Hel", "error") and "ZeroDivisionError" in saved.error
    assert rig.engine.expect(p.Cancel).id == id_ and "ZeroDivisionError" in unexpected.pop()
