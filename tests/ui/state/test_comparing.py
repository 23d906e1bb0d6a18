"""`/variants` and `/compare`."""

import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.ui.state.updates import ComparisonChanged, ReplyEnded
from tests.support.samples import circle
from tests.ui.state.rig import Rig


def shown(rig):
    rig.state.pump.deliver()
    return [reply.message.text for reply in rig.told(ComparisonChanged)[-1].replies]


def begin_variants(rig):
    rig.engine.hold_replies = True
    rig.engine.replies += ["a b", "c d", "e f"]
    rig.state.variants("3 Q")
    rig.state.pump.deliver()
    for which in range(3):
        rig.engine.release(1, which)


def test_variants_are_written_together_and_those_not_picked_stay_as_branches(rig):
    begin_variants(rig)
    assert shown(rig) == ["a", "c", "e"] and rig.engine.replying == 3
    rig.chat.comparer.pick(1)
    assert shown(rig) == [] and rig.engine.replying == 1
    rig.finish()
    assert rig.texts == ["Q", "c d"] and rig.saved_texts() == ["Q", "a", "c d", "e"]
    assert rig.chat.siblings()[rig.branch[-1].id] == (2, 3)


def test_a_fixed_seed_still_gives_each_variant_its_own(plain):
    rig = Rig(model="plain", sampling={"seed": 5})
    rig.state.variants("3 Q")
    rig.state.pump.deliver()
    assert [command.sampling.seed for command in rig.engine.of(p.Generate)] == [5, 6, 7]
    assert len(rig.told(ReplyEnded)) == 1


def test_without_text_they_answer_the_latest_question(rig):
    rig.send("Q", "first")
    rig.engine.replies += ["second", "third"]
    rig.state.variants("2")
    assert shown(rig) == ["second", "third"] and rig.engine.asked == ["Q"]
    assert rig.saved_texts() == ["Q", "first", "second", "third"]


def test_the_first_stop_ends_the_replies_and_the_second_the_comparison(rig):
    begin_variants(rig)
    rig.state.pump.deliver()
    rig.state.stop()
    assert shown(rig) == ["a", "c", "e"] and not rig.engine.replying
    rig.state.stop()
    assert shown(rig) == [] and rig.texts == ["Q", "a"]


def test_sending_goes_on_from_the_chosen_reply_once_it_is_whole(rig):
    begin_variants(rig)
    rig.chat.comparer.choose(2)
    rig.send("R", "B")
    rig.finish()
    assert rig.texts == ["Q", "e f", "R", "B"]


def test_picking_a_models_reply_goes_on_with_that_model(rig, seeing):
    rig.engine.replies += ["by plain", "by seeing"]
    rig.state.compare("plain, seeing -- Q")
    assert shown(rig) == ["by plain", "by seeing"] and rig.saved().model == "plain"
    rig.chat.comparer.pick(1)
    rig.send("R")
    assert [message.model for message in rig.branch[1::2]] == ["seeing", "seeing"]


def test_one_model_is_set_beside_the_reply_that_is_there(rig, seeing):
    rig.send("Q", "first")
    rig.engine.replies.append("second")
    rig.state.compare("seeing")
    assert shown(rig) == ["first", "second"]


def test_a_model_that_refuses_says_why_in_its_place_and_cannot_be_picked(rig, seeing, tmp_path):
    rig.state.use_model("seeing")
    rig.attach(circle(tmp_path / "red.png", "red"))
    rig.engine.replies.append("Red.")
    rig.state.compare("plain seeing -- Colour?")
    assert shown(rig) == ["", "Red."]
    assert "text only" in rig.told(ComparisonChanged)[-1].replies[0].message.error
    rig.chat.comparer.pick(0)
    assert shown(rig) == ["", "Red."]
    rig.state.stop()
    assert rig.texts == ["Colour?", "Red."] and len(rig.branch[0].images) == 1


def test_a_comparison_is_there_on_the_return_to_its_chat_and_quitting_keeps_it(rig):
    begin_variants(rig)
    rig.state.open(None)
    assert shown(rig) == []
    rig.state.open(rig.state.chats.previous)
    assert shown(rig) == ["a", "c", "e"]
    rig.state.close()
    assert rig.saved_texts() == ["Q", "a", "c", "e"]


@pytest.mark.parametrize(
    ("command", "typed", "cause"),
    [
        ("variants", "1 Q", "from 2 to 8"),
        ("variants", "many", "from 2 to 8"),
        ("variants", "3", "no message to answer"),
        ("compare", "-- Q", "Name up to 8 models"),
        ("compare", "plain nosuch -- Q", "nosuch"),
    ],
)
def test_a_mistaken_command_says_how_it_goes_and_changes_nothing(rig, command, typed, cause):
    with pytest.raises(TermchatError, match=cause):
        getattr(rig.state, command)(typed)
    assert rig.texts == [] and not rig.engine.of(p.Generate)
