import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core import protocol as p
from termchat.core.errors import TermchatError, UnavailableError
from termchat.core.message import Message
from termchat.runtime.turn.queue import RequestQueue
from termchat.runtime.turn.turn import TurnState
from tests.runtime.rig import Rig


class Callers(Rig):
    def __init__(self, capacity=2, parallel=1):
        super().__init__(parallel=parallel)
        self.queue = RequestQueue(capacity)

    async def add(self, model="a", text="Hi"):
        turn, _ = self.turn(Message.of("user", text), model=self.model(model))
        self.queue.add(turn)
        await self.settle()
        return turn

    async def finish(self):
        await self.post(p.ReplyFinished(self.engine.expect(p.Generate).id, "stop"))


@pytest.fixture
def rig():
    return Callers()


async def test_a_model_is_loaded_on_demand_and_stays_loaded(rig):
    for model in "aab":
        await rig.add(model)
    assert rig.model().progress is not None
    assert (await rig.load()).model.name == "a"
    assert rig.model().progress is None
    await rig.finish()
    await rig.finish()
    assert (await rig.load()).model.name == "b"


async def test_a_full_queue_refuses_until_someone_leaves(rig):
    *_, last = [await rig.add() for _ in range(3)]
    with pytest.raises(UnavailableError, match="queue is full"):
        await rig.add()
    last.stop()
    await rig.settle()
    await rig.add()


async def test_a_load_outlasts_its_caller_but_writes_no_reply(rig):
    turn = await rig.add()
    turn.stop()
    await rig.load()
    assert (rig.model().info.name, turn.reply.text, rig.engine.commands.empty()) == ("a", "", True)


async def test_a_failed_load_spoils_no_other_request(rig):
    first, _ = await rig.add("a"), await rig.add("b")
    error = TermchatError("model", "a.gguf is cut short.")
    await rig.post(p.RequestFailed(rig.engine.expect(p.Load).id, error))
    assert first.error is error
    assert (await rig.load()).model.name == "b"


async def test_closing_tells_everyone_why(rig):
    turns = [await rig.add() for _ in range(3)]
    rig.queue.close()
    await rig.settle()
    assert all("shutting down" in turn.error.message for turn in turns)
    with pytest.raises(UnavailableError):
        await rig.add()


async def test_a_model_takes_as_many_turns_as_it_writes_and_holds_up_no_other():
    rig = Callers(capacity=3, parallel=0)
    *_, third, fourth = [await rig.add("a") for _ in range(4)]
    await rig.load(parallel=2)
    first = rig.engine.expect(p.Generate)
    await rig.post(p.PromptAccepted(first.id, 5))
    rig.engine.expect(p.Generate)
    await rig.add("b")
    assert (await rig.load()).model.name == rig.engine.expect(p.Generate).model.name == "b"
    assert third.state is fourth.state is TurnState.NEW
    await rig.post(p.ReplyFinished(first.id, "stop"))
    assert (third.state, fourth.state) == (TurnState.SUBMITTED, TurnState.NEW)


async def test_with_no_queue_only_what_can_start_is_taken():
    rig = Callers(capacity=0, parallel=0)
    rig.model().start_loading()
    await rig.load(parallel=2)
    assert [(await rig.add()).state for _ in range(2)] == [TurnState.SUBMITTED] * 2
    with pytest.raises(UnavailableError, match="queue is full"):
        await rig.add()


@given(st.lists(st.sampled_from(["a", "b", "step"]) | st.integers(0, 9), max_size=40))
async def test_each_caller_who_stays_gets_its_own_reply_in_turn(actions):
    rig, callers, left, served = Callers(capacity=40), [], set(), []

    async def step():
        match command := rig.engine.commands.get_nowait():
            case p.Load(model=model):
                await rig.post(p.ModelLoaded(command.id, p.ModelInfo(model.name, 1, False, "CPU")))
            case p.Generate(model=model, prompt=prompt):
                served.append(int(prompt.messages[0].text))
                await rig.post(p.TokenGenerated(command.id, f"{model.name}{served[-1]}"))
                await rig.post(p.ReplyFinished(command.id, "stop"))

    for action in actions:
        if action in ("a", "b"):
            callers.append((action, await rig.add(action, str(len(callers)))))
        elif action == "step" and not rig.engine.commands.empty():
            await step()
        elif action in range(len(callers)) and not callers[action][1].ended:
            callers[action][1].stop()
            await rig.settle()
            left.add(action)
    while not rig.engine.commands.empty():
        await step()
    assert served == sorted(served)
    for number, (model, turn) in enumerate(callers):
        assert turn.reply.text == ("" if number in left else f"{model}{number}")
    await rig.runtime.close()
