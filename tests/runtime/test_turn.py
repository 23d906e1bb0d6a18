from pathlib import Path

import pytest

from termchat.core import protocol as p
from termchat.core.message import ImagePart, Message, ToolCallPart, Usage
from termchat.runtime.events import Noticed, ReplyGrew, TurnEnded
from termchat.runtime.session.session import Session
from termchat.runtime.settings import Overlay
from termchat.runtime.turn.turn import TurnState
from termchat.store.sessions.file import SessionFile
from tests.runtime.rig import Rig

PICTURE = Message.of("user", "Look", [ImagePart("red.png", b"x")])
LATER = (PICTURE, Message.of("assistant", "Red"), Message.of("user", "And?"))


@pytest.fixture
def rig():
    return Rig()


async def test_a_turn_goes_through_its_states_and_its_events_carry_the_reply(rig):
    turn, heard = rig.turn()
    states = [turn.state]
    turn.start()
    await rig.settle()
    states.append(turn.state)
    await rig.load()
    states.append(turn.state)
    id_ = rig.engine.expect(p.Generate).id
    for event in (
        p.PromptAccepted(id_, 5),
        p.TokenGenerated(id_, "Hi", "Hmm"),
        p.ReplyFinished(id_, "stop", Usage(5, 0, 1)),
    ):
        await rig.post(event)
        states.append(turn.state)
    usual = ["NEW", "LOADING", "SUBMITTED", "PREFILLING", "WRITING", "FINISHED"]
    assert [state.name for state in states] == usual
    (grew,) = (event for event in heard if isinstance(event, ReplyGrew))
    assert (grew.message.text, grew.message.thinking) == ("Hi", "Hmm")
    assert (heard[-1].reply.finish, heard[-1].context.used) == ("stop", 6)


@pytest.mark.parametrize("mmproj", [None, Path("blind.gguf")], ids=["known", "found on loading"])
@pytest.mark.parametrize(("messages", "whole"), [((PICTURE,), False), (LATER, True)])
async def test_a_text_model_refuses_an_image_that_nobody_would_know_it_missed(
    rig, mmproj, messages, whole
):
    turn, _ = rig.turn(*messages, model=rig.model(mmproj=mmproj), whole=whole)
    turn.start()
    if mmproj:
        await rig.load(vision=False)
    await rig.settle()
    assert (turn.state, rig.engine.commands.empty()) == (TurnState.WITHDRAWN, True)
    assert "text only, so it cannot see red.png" in turn.error.message


async def test_a_text_model_mentions_an_earlier_image(rig):
    turn, heard = rig.turn(*LATER)
    turn.start()
    await rig.load(vision=False)
    await rig.post(p.PromptAccepted(rig.engine.expect(p.Generate).id))
    assert isinstance(heard[0], Noticed) and "1 earlier image" in heard[0].message


async def test_turns_in_two_conversations_go_on_together_with_no_screen(rig):
    sessions = [Session(rig.runtime, Overlay()) for _ in range(2)]
    for session, text in zip(sessions, ("One", "Two"), strict=True):
        session.use(rig.model())
        session.send(Message.of("user", text))
        await rig.settle()
    await rig.load()
    ids = [rig.engine.expect(p.Generate).id for _ in sessions]
    for id_ in (*ids, *reversed(ids)):
        await rig.post(p.TokenGenerated(id_, str(ids.index(id_))))
    for id_ in ids:
        await rig.post(p.ReplyFinished(id_, "stop"))
    saved = [SessionFile(session.saver.path).read().branch() for session in sessions]
    assert [[m.text for m in branch] for branch in saved] == [["One", "00"], ["Two", "11"]]


async def test_closing_the_runtime_ends_a_turn_that_the_engine_never_answers(rig):
    turn, heard = rig.turn()
    turn.start()
    await rig.settle()
    await rig.runtime.close()
    assert isinstance(heard[-1], TurnEnded) and "closed" in turn.error.message
    assert rig.engine.closed


async def test_calls_join_the_reply_in_order_and_outlast_later_text(rig):
    turn, heard = rig.turn()
    turn.start()
    await rig.load()
    id_ = rig.engine.expect(p.Generate).id
    calls = (ToolCallPart("a", "git.git_log"), ToolCallPart("b", "time.now", '{"zone": "UTC"}'))
    for event in (
        p.PromptAccepted(id_, 5),
        p.ToolCalled(id_, calls[0]),
        p.TokenGenerated(id_, "And"),
        p.ToolCalled(id_, calls[1]),
        p.ReplyFinished(id_, "stop"),
    ):
        await rig.post(event)
    assert (heard[-1].reply.text, heard[-1].reply.tool_calls) == ("And", calls)
