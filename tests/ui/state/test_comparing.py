"""`/variants` and `/compare`."""

import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.ui.updates import ComparisonChanged, ReplyEnded
from tests.support.samples import circle
from tests.ui.state.rig import configure, open_rig


async def shown(rig):
    await rig.settle()
    return [reply.message.text for reply in rig.told(ComparisonChanged)[-1].replies]


async def begin_variants(rig):
    rig.engine.hold_replies = True
    rig.engine.replies += ["a b", "c d", "e f"]
    await rig.do(rig.state.variants("3 Q"))
    for which in range(3):
        rig.engine.release(1, which)


async def test_variants_are_written_together_and_those_not_picked_stay_as_branches(rig):
    await begin_variants(rig)
    assert await shown(rig) == ["a", "c", "e"] and rig.engine.replying == 3
    await rig.do(rig.chat.choose_reply(1, pick=True))
    assert await shown(rig) == [] and rig.engine.replying == 1
    await rig.finish()
    assert rig.texts == ["Q", "c d"] and rig.saved_texts() == ["Q", "a", "c d", "e"]
    assert rig.chat.siblings()[rig.branch[-1].id] == (2, 3)


async def test_a_fixed_seed_still_gives_each_variant_its_own(plain):
    rig = await open_rig(model="plain", sampling={"seed": 5})
    await rig.do(rig.state.variants("3 Q"))
    assert [command.sampling.seed for command in rig.engine.of(p.Generate)] == [5, 6, 7]
    assert len(rig.told(ReplyEnded)) == 1


async def test_without_text_they_answer_the_latest_question(rig):
    await rig.send("Q", "first")
    rig.engine.replies += ["second", "third"]
    await rig.do(rig.state.variants("2"))
    assert await shown(rig) == ["second", "third"] and rig.engine.asked == ["Q"]
    assert rig.saved_texts() == ["Q", "first", "second", "third"]


async def test_the_first_stop_ends_the_replies_and_the_second_the_comparison(rig):
    await begin_variants(rig)
    await rig.settle()
    await rig.do(rig.state.stop())
    assert await shown(rig) == ["a", "c", "e"] and not rig.engine.replying
    await rig.do(rig.state.stop())
    assert await shown(rig) == [] and rig.texts == ["Q", "a"]


async def test_sending_goes_on_from_the_chosen_reply_once_it_is_whole(rig):
    await begin_variants(rig)
    await rig.do(rig.chat.choose_reply(2, pick=False))
    await rig.send("R", "B")
    await rig.finish()
    assert rig.texts == ["Q", "e f", "R", "B"]


async def test_picking_a_models_reply_goes_on_with_that_model(rig, seeing):
    rig.engine.replies += ["by plain", "by seeing"]
    await rig.do(rig.state.compare("plain, seeing -- Q"))
    assert await shown(rig) == ["by plain", "by seeing"] and rig.saved().model == "plain"
    await rig.do(rig.chat.choose_reply(1, pick=True))
    await rig.send("R")
    assert [message.model for message in rig.branch[1::2]] == ["seeing", "seeing"]


async def test_one_model_is_set_beside_the_reply_that_is_there(rig, seeing):
    await rig.send("Q", "first")
    rig.engine.replies.append("second")
    await rig.do(rig.state.compare("seeing"))
    assert await shown(rig) == ["first", "second"]


async def test_a_model_that_refuses_says_why_in_its_place_and_cannot_be_picked(
    rig, seeing, tmp_path
):
    await rig.do(rig.state.use_model("seeing"))
    await rig.attach(circle(tmp_path / "red.png", "red"))
    rig.engine.replies.append("Red.")
    await rig.do(rig.state.compare("plain seeing -- Colour?"))
    assert await shown(rig) == ["", "Red."]
    assert "text only" in rig.told(ComparisonChanged)[-1].replies[0].message.error
    await rig.do(rig.chat.choose_reply(0, pick=True))
    assert await shown(rig) == ["", "Red."]
    await rig.do(rig.state.stop())
    assert rig.texts == ["Colour?", "Red."] and len(rig.branch[0].images) == 1


async def test_a_comparison_is_there_on_the_return_to_its_chat_and_quitting_keeps_it(rig):
    await begin_variants(rig)
    await rig.do(rig.state.open(None))
    assert await shown(rig) == []
    await rig.do(rig.state.open(rig.state.chats.previous))
    assert await shown(rig) == ["a", "c", "e"]
    await rig.state.close()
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
async def test_a_mistaken_command_says_how_it_goes_and_changes_nothing(rig, command, typed, cause):
    with pytest.raises(TermchatError, match=cause):
        await getattr(rig.state, command)(typed)
    assert rig.texts == [] and not rig.engine.of(p.Generate)


async def test_each_rival_keeps_its_own_settings_when_one_is_changed(seeing, folders):
    configure(folders, "[models]\nplain.sampling.max_tokens = 11\nseeing.sampling.max_tokens = 22")
    rig = await open_rig(model="plain")
    rig.engine.hold_replies = True
    await rig.do(rig.state.compare("plain seeing -- Q"))
    rig.settings.set("top_k", 41)
    names = {command.id: command.model.name for command in rig.engine.of(p.Generate)}
    retuned = {
        names[c.id]: (c.sampling.top_k, c.sampling.max_tokens) for c in rig.engine.of(p.Retune)
    }
    assert retuned == {"plain": (41, 11), "seeing": (41, 22)}
    assert [m.sampling["max_tokens"] for m in rig.saved().messages.values() if m.model] == [11, 22]


async def test_each_variant_keeps_its_seed_when_a_setting_is_changed(plain):
    rig = await open_rig(model="plain", sampling={"seed": 5})
    await begin_variants(rig)
    rig.settings.set("top_k", 41)
    asked = [(command.id, command.sampling.seed, 41) for command in rig.engine.of(p.Generate)]
    assert [(c.id, c.sampling.seed, c.sampling.top_k) for c in rig.engine.of(p.Retune)] == asked
    assert [seed for _, seed, _ in asked] == [5, 6, 7]


async def test_a_summary_is_refused_during_a_comparison_and_written_after_it(rig):
    await rig.send("Earlier", "A")
    await begin_variants(rig)
    with pytest.raises(TermchatError, match="busy"):
        await rig.chat.compact()
    assert await shown(rig) == ["a", "c", "e"] and rig.engine.replying == 3
    for _ in range(3):
        await rig.finish()
    assert await shown(rig) == ["a b", "c d", "e f"]
    rig.engine.replies.append("They talked.")
    await rig.do(rig.chat.compact())
    assert await shown(rig) == [] and rig.texts == ["Earlier", "A", "Q", "a b"]
    assert rig.saved().branch()[1].summary == "They talked."
