import asyncio

import pytest

from termchat.core.errors import TermchatError
from termchat.core.protocol import Generate, Load, Prepare, PromptAccepted, Score
from termchat.runtime.events import Failed, Noticed
from termchat.ui.updates import ContextOutgrown, ModelWanted
from tests.support.samples import circle
from tests.support.scripted import USUAL_REPLY
from tests.ui.state.rig import after_a_crash, open_rig

LONG = "word " * 1100


async def test_a_reply_is_recorded_with_its_model_and_figures(rig):
    await rig.send("What is up?", "The sky.")
    saved = rig.saved()
    reply = saved.branch()[-1]
    assert (saved.title, saved.model) == ("What is up?", "plain")
    assert (reply.text, reply.finish, reply.model, reply.seed) == ("The sky.", "stop", "plain", 7)
    assert (reply.usage.completion_tokens, rig.draft) == (2, "")


async def test_a_blank_message_is_not_sent(rig):
    assert not await rig.send(" \n")
    assert not rig.engine.of(Generate)


async def test_a_message_sent_during_a_load_waits_for_it(plain):
    rig = await open_rig(hold_loads=True)
    await rig.send("Early")
    assert rig.saved_texts() == ["Early", ""]
    rig.engine.finish_load()
    await rig.settle()
    assert rig.texts == ["Early", USUAL_REPLY]


async def test_messages_sent_during_a_reply_take_their_turns(rig):
    await rig.begin("First")
    await rig.send("Second", "2")
    await rig.send("Third", "3")
    assert len(rig.engine.of(Generate)) == 1
    await rig.finish()
    assert rig.texts == ["First", "one two three four", "Second", "2", "Third", "3"]


async def test_stopping_keeps_the_partial_reply_and_returns_waiting_messages(rig):
    await rig.begin("First")
    await rig.send("Second")
    rig.composer.type("Third")
    assert await rig.do(rig.state.stop())
    assert (rig.texts, rig.draft) == (["First", "one two"], "Second\n\nThird")
    assert (rig.branch[-1].finish, rig.branch[-1].usage.completion_tokens) == ("cancelled", 2)
    assert not await rig.do(rig.state.stop())


async def test_a_failure_in_mid_reply_keeps_the_text_and_names_the_cause(rig):
    await rig.begin("First")
    rig.engine.fail(TermchatError("remote", "The connection dropped."))
    await rig.settle()
    reply = rig.saved().branch()[-1]
    assert (reply.text, reply.finish, reply.error) == (
        "one two",
        "error",
        "The connection dropped.",
    )


@pytest.mark.parametrize("refusal", ["engine", "load", "stop", "unload", "overflow"])
async def test_a_refused_first_message_returns_to_the_composer_and_leaves_no_file(
    plain, folders, refusal
):
    rig, error = await open_rig(hold_loads=True), TermchatError("model", "No.")
    text = LONG if refusal == "overflow" else "Mine"
    await rig.send(text)
    rig.engine.refusals += [error] * (refusal == "engine")
    rig.engine.load_errors += [error] * (refusal == "load")
    endings = {"stop": rig.state.stop, "unload": rig.state.unload}
    await rig.do(endings.get(refusal, rig.engine.finish_load)())
    assert (rig.draft, rig.texts, rig.chat.conversation.title) == (text, [], "")
    assert len(rig.told(Failed)) == (refusal in ("engine", "load"))
    assert not list(folders.sessions.glob("*.toml"))
    assert (await after_a_crash()).draft == text


async def test_a_refusal_keeps_a_title_that_the_user_gave(rig):
    await rig.do(rig.saved_chats.rename(None, "Mine"))
    await rig.send(LONG)
    assert rig.chat.conversation.title == "Mine"


async def test_with_no_model_the_message_stays_and_one_is_asked_for(seeing):
    rig = await open_rig()
    assert not await rig.send("Hello")
    assert (rig.draft, len(rig.told(ModelWanted))) == ("Hello", 2)


async def test_an_image_for_a_text_model_stays_in_the_draft(rig, tmp_path):
    await rig.attach(circle(tmp_path / "red.png", "red"))
    assert not await rig.send("Colour?")
    wanted = rig.told(ModelWanted)[-1]
    assert wanted.vision and "red.png" in wanted.reason
    assert (rig.draft, len(rig.composer.draft.attachments)) == ("Colour?", 1)


async def test_an_edit_makes_a_branch_and_brings_back_the_draft(rig):
    await rig.send("Old", "A")
    rig.composer.type("Half written")
    await rig.do(rig.chat.edit(rig.branch[0]))
    assert rig.draft == "Old"
    await rig.send("New", "B")
    assert (rig.texts, rig.draft) == (["New", "B"], "Half written")
    assert rig.chat.siblings() == {1: (1, 2), 3: (2, 2)}
    await rig.do(rig.session.switch(3, -1))
    assert [message.text for message in rig.saved().branch()] == ["Old", "A"]


async def test_an_automatic_title_follows_an_edit_of_the_first_message_if_that_is_sent(rig):
    await rig.send("Wether?")
    for text in ("Weather?", LONG):
        await rig.do(rig.chat.edit(rig.branch[0]))
        await rig.send(text)
        assert rig.chat.conversation.title == "Weather?"
    rig.chat.conversation.title = "Chosen"
    await rig.send("Rain?")
    assert (rig.texts[0], rig.saved().title) == ("Rain?", "Chosen")


async def test_editing_a_reply_asks_nothing_of_the_model(rig):
    await rig.send("Q", "Wrong")
    await rig.do(rig.chat.edit(rig.branch[1]))
    await rig.send("Right")
    assert (rig.texts, len(rig.engine.of(Generate))) == (["Q", "Right"], 1)


async def test_cancelling_an_edit_keeps_a_message_that_came_back_meanwhile(rig):
    await rig.begin("First")
    await rig.send("Waiting")
    await rig.do(rig.chat.edit(rig.branch[0]))
    await rig.do(rig.state.stop())
    assert rig.draft == "First"
    assert rig.composer.cancel_edit()
    assert rig.draft == "Waiting"


async def test_turning_to_another_edit_keeps_a_changed_one_but_not_an_untouched_one(rig):
    await rig.send("Q", "A")
    for index in (1, 0):
        await rig.do(rig.chat.edit(rig.branch[index]))
    rig.composer.type("Changed")
    await rig.do(rig.chat.edit(rig.branch[1]))
    rig.composer.cancel_edit()
    assert rig.draft == "Changed"


async def test_deleting_the_message_being_edited_keeps_both_drafts(rig):
    await rig.send("Old")
    rig.composer.type("Aside")
    await rig.do(rig.chat.edit(rig.branch[0]))
    rig.composer.type("New")
    await rig.do(rig.session.delete(1))
    assert (rig.draft, rig.composer.editing) == ("New\n\nAside", None)


async def test_a_retry_after_a_switch_compares_two_models(rig, seeing):
    await rig.send("Q", "A")
    await rig.do(rig.state.use_model("seeing"))
    await rig.do(rig.session.retry(rig.branch[-1]))
    replies = [(m.parent, m.model) for m in rig.saved().messages.values() if m.role == "assistant"]
    assert replies == [(1, "plain"), (1, "seeing")]
    assert rig.engine.asked == ["Q"]
    assert not rig.engine.of(Generate)[-1].replay


@pytest.mark.parametrize("action", ["retry", "resume"])
async def test_a_refused_retry_or_continuation_changes_nothing(rig, action):
    await rig.send("Q", "A")
    before = rig.saved()
    rig.engine.refusals.append(TermchatError("setting", "Bad grammar."))
    await rig.do({"retry": rig.session.retry, "resume": rig.chat.resume}[action](rig.branch[-1]))
    assert rig.saved() == before


async def test_continuing_extends_the_last_reply_but_branches_an_answered_one(rig):
    await rig.send("Q", "Once")
    rig.engine.replies += [" more", "R", " again"]
    await rig.do(rig.chat.resume(rig.branch[-1]))
    assert (rig.engine.asked, rig.texts) == (["Q", "Once"], ["Q", "Once more"])
    assert rig.branch[-1].usage.completion_tokens == 2
    await rig.send("Next")
    await rig.do(rig.chat.resume(rig.branch[1]))
    assert rig.saved_texts() == ["Q", "Once more", "Next", "R", "Once more again"]


async def test_an_alternative_token_starts_a_branch(rig):
    await rig.send("Q", "The red door")
    shown = await rig.chat.inspect(rig.branch[-1])
    rig.engine.replies.append(" window")
    await rig.do(rig.chat.fork(shown, 1, 1))
    assert rig.saved_texts() == ["Q", "The red door", "The other window"]
    shown = await rig.chat.inspect(rig.branch[-1])
    assert [token.p for token in shown.tokens] == [0.6, 0.3, 0.6]
    assert not rig.engine.of(Score)


async def test_a_resumed_reply_is_scored_under_the_settings_that_it_had(rig):
    def choose(system, think, effort):
        rig.settings.set_system(system)
        rig.settings.set_think(think)
        rig.settings.set("reasoning_effort", effort)

    choose("Then", None, "high")
    await rig.send("Q", "The red door")
    choose("Now", False, "low")
    await rig.state.close()
    resumed = await open_rig(rig.chat.saver.path, hold_loads=True)
    scoring = asyncio.create_task(resumed.chat.inspect(resumed.branch[-1]))
    await resumed.settle()
    resumed.engine.finish_load()
    await resumed.settle()
    (score,) = resumed.engine.of(Score)
    assert (score.prompt.system, score.prompt.think) == ("Then", None)
    assert score.reasoning_effort == "high"
    assert [token.token for token in (await scoring).tokens] == ["The", " red", " door"]


async def test_a_question_cannot_be_inspected(rig):
    await rig.send("Q")
    assert await rig.chat.inspect(rig.branch[0]) is None
    assert "Only a reply" in rig.told(Noticed)[-1].message


async def test_deletions_are_undone_under_their_own_parents_though_others_came_since(rig):
    await rig.send("Q1", "A1")
    await rig.send("Q2", "A2")
    assert [await rig.do(rig.session.delete(3)), await rig.do(rig.session.delete(1))] == [2, 2]
    await rig.send("Other", "Reply")
    assert [await rig.do(rig.session.undo_delete()) for _ in range(3)] == [True, True, False]
    assert [message.text for message in rig.saved().branch()] == ["Q1", "A1", "Q2", "A2"]
    assert len(rig.saved_texts()) == 6


async def test_a_message_too_long_is_sent_once_the_context_is_enlarged(rig):
    await rig.send(LONG)
    (outgrown,) = rig.told(ContextOutgrown)
    assert "1,100" in outgrown.error.message and "1,024" in outgrown.error.message
    await rig.do(rig.state.enlarge_and_go_on(outgrown))
    assert (rig.texts, rig.draft) == ([LONG, USUAL_REPLY], "")
    assert (await open_rig()).engine.of(Load)[0].model.options.ctx == 2048


async def test_a_refused_edit_is_still_a_branch_when_sent_again(rig):
    await rig.send("Short")
    await rig.do(rig.chat.edit(rig.branch[0]))
    await rig.send(LONG)
    await rig.do(rig.state.enlarge_and_go_on(rig.told(ContextOutgrown)[0]))
    assert rig.texts == [LONG, USUAL_REPLY]


async def test_a_refused_edit_is_kept_when_another_is_begun(rig):
    await rig.send("Old", "A")
    await rig.chat.edit(rig.branch[0])
    rig.engine.refusals.append(TermchatError("engine", "No."))
    await rig.send("New")
    await rig.chat.edit(rig.branch[1])
    rig.composer.cancel_edit()
    assert rig.draft == "New"


async def test_a_reply_that_ran_out_of_room_goes_on_in_a_larger_context(rig):
    await rig.begin("Q")
    await rig.finish("context")
    rig.engine.replies.append(" rest")
    await rig.do(rig.state.enlarge_and_go_on(rig.told(ContextOutgrown)[0]))
    assert rig.texts == ["Q", "one two rest"]


async def test_no_context_is_offered_beyond_the_models_training(rig):
    await rig.send("word " * 5000)
    assert not rig.told(ContextOutgrown)
    assert "5,000" in rig.told(Failed)[0].error.message


async def test_the_first_message_that_the_model_sees_is_known(rig):
    await rig.send("Q1")
    await rig.begin("Q2")
    rig.engine.post(PromptAccepted(rig.engine.of(Generate)[-1].id, 9, dropped_messages=2))
    await rig.settle()
    assert rig.chat.context.first_seen == 3


async def test_a_draft_is_prepared_once_and_only_when_it_has_settled(rig):
    for text in ("a", "ab", "abc", "abc", "abc", "abc"):
        rig.composer.type(text)
        await rig.tick()
    assert [each.prompt.messages[-1].text for each in rig.engine.of(Prepare)] == ["abc"]


async def test_an_image_is_read_while_the_question_is_still_being_typed(rig, tmp_path):
    await rig.attach(circle(tmp_path / "red.png", "red"))
    for text in ("a", "ab", "abc", "abcd", "abcde"):
        rig.composer.type(text)
        await rig.tick()
    [prepared] = rig.engine.of(Prepare)
    assert prepared.prompt.messages[-1].images


async def test_removing_an_image_renumbers_the_tags_of_the_others(rig, tmp_path):
    await rig.attach(*(circle(tmp_path / f"{name}.png", name) for name in ("red", "blue")))
    rig.composer.type("[img-0] and [img-1], not [img-7]")
    rig.composer.detach(0)
    assert rig.draft == " and [img-0], not [img-7]"


async def test_one_bad_file_does_not_hold_back_the_others(rig, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"\x89PNG broken")
    (tmp_path / "notes.txt").write_text("Notes")
    await rig.attach(tmp_path / "bad.png", tmp_path / "notes.txt")
    assert "bad.png" in rig.told(Failed)[0].error.message
    assert [each.name for each in rig.composer.draft.attachments] == ["notes.txt"]
