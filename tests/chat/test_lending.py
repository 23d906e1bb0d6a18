from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.chat.lending import Lender, Order, UnavailableError
from termchat.chat.link import Link
from termchat.chat.shelf import Choice
from termchat.core.errors import TermchatError
from termchat.core.loading import LocalModel
from termchat.core.message import ImagePart, Message
from termchat.core.prompt import Prompt
from termchat.core.protocol import (
    Generate,
    Load,
    ModelInfo,
    ModelLoaded,
    ReplyFinished,
    RequestFailed,
    TokenGenerated,
)
from tests.support.serving import Puppet


class Rig:
    def __init__(self, capacity=2):
        self.engine = Puppet()
        link = Link(self.engine.start)
        link.wake = link.pump
        self.lender = Lender(link, capacity)

    def lend(self, model="a", text="Hi", files=(), **options):
        spec = LocalModel(model, Path("/private") / f"{model}.gguf")
        choice = Choice(spec, {"top_k": 1, "top_p": 0.1, "min_p": 0.1}, {"top_k": 2, "top_p": 0.2})
        heard = []
        order = Order(choice, Prompt((Message.of("user", text, files),)), **options)
        return self.lender.lend(order, heard.append), heard

    def finish(self):
        command = self.engine.expect(Generate)
        self.engine.post(ReplyFinished(command.id, "stop"))
        return command


@pytest.fixture
def rig():
    return Rig()


def test_a_model_is_loaded_on_demand_and_stays_loaded(rig):
    for model in "aab":
        rig.lend(model)
    assert rig.lender.loading
    assert rig.engine.load().model.name == "a"
    assert not rig.lender.loading
    rig.finish()
    rig.finish()
    assert rig.engine.load().model.name == "b"


def test_a_request_outranks_the_config_which_outranks_the_model(rig):
    rig.lend(sampling={"top_k": 3}, cached=False)
    rig.engine.load()
    command = rig.finish()
    assert (command.sampling.top_k, command.sampling.top_p, command.sampling.min_p) == (3, 0.2, 0.1)
    assert not (command.replay or command.reuse)


def test_a_full_queue_refuses_until_someone_leaves(rig):
    *_, (last, _) = [rig.lend() for _ in range(3)]
    with pytest.raises(UnavailableError, match="queue is full"):
        rig.lend()
    rig.lender.cancel(last)
    rig.lend()


def test_a_load_outlasts_its_caller_but_writes_no_reply(rig):
    loan, heard = rig.lend()
    rig.lender.cancel(loan)
    rig.engine.load()
    assert (rig.lender.info.name, heard, rig.engine.commands.empty()) == ("a", [], True)


def test_a_failed_load_hides_the_folder_and_spoils_no_other_request(rig):
    _, heard = rig.lend("a")
    rig.lend("b")
    error = TermchatError("model", f"{Path('/private/a.gguf')} is cut short.")
    rig.engine.post(RequestFailed(rig.engine.expect(Load).id, error))
    assert heard[0].error.message == "a.gguf is cut short."
    assert rig.engine.load().model.name == "b"


def test_messages_that_the_model_would_not_see_are_refused(rig):
    rig.lend()
    rig.engine.load()
    assert rig.engine.expect(Generate).prompt.whole


def test_an_image_for_a_text_model_is_refused(rig):
    _, heard = rig.lend(files=(ImagePart("a.png", b"x"),))
    rig.engine.load(vision=False)
    assert "text only" in heard[0].error.message


def test_closing_tells_everyone_why(rig):
    callers = [rig.lend()[1] for _ in range(3)]
    rig.lender.close()
    assert all("shutting down" in heard[0].error.message for heard in callers)
    assert rig.engine.closed
    with pytest.raises(UnavailableError):
        rig.lend()


@given(st.lists(st.sampled_from(["a", "b", "step"]) | st.integers(0, 9), max_size=40))
def test_each_caller_who_stays_gets_its_own_reply_in_turn(actions):
    rig, callers, left, served, loaded = Rig(capacity=40), [], set(), [], [""]

    def step():
        match command := rig.engine.commands.get_nowait():
            case Load(model=model):
                loaded[0] = model.name
                rig.engine.post(ModelLoaded(command.id, ModelInfo(model.name, 1, False, "CPU")))
            case Generate(prompt=prompt):
                served.append(int(prompt.messages[0].text))
                rig.engine.post(TokenGenerated(command.id, f"{loaded[0]}{served[-1]}"))
                rig.engine.post(ReplyFinished(command.id, "stop"))

    for action in actions:
        if action in ("a", "b"):
            callers.append((action, *rig.lend(action, str(len(callers)))))
        elif action == "step" and not rig.engine.commands.empty():
            step()
        elif action in range(len(callers)) and not callers[action][2]:
            rig.lender.cancel(callers[action][1])
            left.add(action)
    while not rig.engine.commands.empty():
        step()
    assert served == sorted(served)
    for number, (model, _, heard) in enumerate(callers):
        texts = [event.text for event in heard[:-1]]
        assert texts == ([] if number in left else [f"{model}{number}"])
