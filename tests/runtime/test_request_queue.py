import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core import protocol as p
from termchat.core.errors import TermchatError, UnavailableError
from termchat.core.message import Message
from termchat.runtime.request_queue import RequestQueue
from termchat.runtime.turn import TurnState
from tests.runtime.rig import Rig


class Callers(Rig):
    def __init__(self, capacity=2, parallel=1):
        super().__init__(parallel=parallel)
        self.queue = RequestQueue(capacity)

    def add(self, model="a", text="Hi"):
        turn, _ = self.turn(Message.of("user", text), model=self.model(model))
        self.queue.add(turn)
        return turn

    def finish(self):
        self.engine.post(p.ReplyFinished(self.engine.expect(p.Generate).id, "stop"))


@pytest.fixture
def rig():
    return Callers()


def test_a_model_is_loaded_on_demand_and_stays_loaded(rig):
    for model in "aab":
        rig.add(model)
    assert rig.model().progress is not None
    assert rig.engine.load().model.name == "a"
    assert rig.model().progress is None
    rig.finish()
    rig.finish()
    assert rig.engine.load().model.name == "b"


def test_a_full_queue_refuses_until_someone_leaves(rig):
    *_, last = [rig.add() for _ in range(3)]
    with pytest.raises(UnavailableError, match="queue is full"):
        rig.add()
    last.stop()
    rig.add()


def test_a_load_outlasts_its_caller_but_writes_no_reply(rig):
    turn = rig.add()
    turn.stop()
    rig.engine.load()
    assert (rig.model().info.name, turn.reply.text, rig.engine.commands.empty()) == ("a", "", True)


def test_a_failed_load_spoils_no_other_request(rig):
    first, _ = rig.add("a"), rig.add("b")
    error = TermchatError("model", "a.gguf is cut short.")
    rig.engine.post(p.RequestFailed(rig.engine.expect(p.Load).id, error))
    assert first.error is error
    assert rig.engine.load().model.name == "b"


def test_closing_tells_everyone_why(rig):
    turns = [rig.add() for _ in range(3)]
    rig.queue.close()
    assert all("shutting down" in turn.error.message for turn in turns)
    with pytest.raises(UnavailableError):
        rig.add()


def test_a_model_takes_as_many_turns_as_it_writes_and_holds_up_no_other():
    rig = Callers(capacity=3, parallel=0)
    *_, third, fourth = [rig.add("a") for _ in range(4)]
    rig.engine.load(parallel=2)
    first = rig.engine.expect(p.Generate)
    rig.engine.post(p.PromptAccepted(first.id, 5))
    rig.engine.expect(p.Generate)
    rig.add("b")
    assert rig.engine.load().model.name == rig.engine.expect(p.Generate).model.name == "b"
    assert third.state is fourth.state is TurnState.NEW
    rig.engine.post(p.ReplyFinished(first.id, "stop"))
    assert (third.state, fourth.state) == (TurnState.SUBMITTED, TurnState.NEW)


def test_with_no_queue_only_what_can_start_is_taken():
    rig = Callers(capacity=0, parallel=0)
    rig.model().load()
    rig.engine.load(parallel=2)
    assert [rig.add().state for _ in range(2)] == [TurnState.SUBMITTED] * 2
    with pytest.raises(UnavailableError, match="queue is full"):
        rig.add()


@given(st.lists(st.sampled_from(["a", "b", "step"]) | st.integers(0, 9), max_size=40))
def test_each_caller_who_stays_gets_its_own_reply_in_turn(actions):
    rig, callers, left, served = Callers(capacity=40), [], set(), []

    def step():
        match command := rig.engine.commands.get_nowait():
            case p.Load(model=model):
                rig.engine.post(p.ModelLoaded(command.id, p.ModelInfo(model.name, 1, False, "CPU")))
            case p.Generate(model=model, prompt=prompt):
                served.append(int(prompt.messages[0].text))
                rig.engine.post(p.TokenGenerated(command.id, f"{model.name}{served[-1]}"))
                rig.engine.post(p.ReplyFinished(command.id, "stop"))

    for action in actions:
        if action in ("a", "b"):
            callers.append((action, rig.add(action, str(len(callers)))))
        elif action == "step" and not rig.engine.commands.empty():
            step()
        elif action in range(len(callers)) and not callers[action][1].ended:
            callers[action][1].stop()
            left.add(action)
    while not rig.engine.commands.empty():
        step()
    assert served == sorted(served)
    for number, (model, turn) in enumerate(callers):
        assert turn.reply.text == ("" if number in left else f"{model}{number}")
