"""Long documents and long chats, on the screen."""

from termchat.core import protocol as p
from termchat.core.errors import ContextOverflowError
from termchat.store.sessions.file import SessionFile

FILLER = "The tide came in and went out again, as it does on every other day of the year."
FACTS = {39: "The pilot slept.", 60: "Marit painted the lamp.", 150: "Osvald mended the bell."}


async def attach_log(user, folder):
    lines = (FACTS.get(number, FILLER) for number in range(1, 201))
    (folder / "log.txt").write_text("\n".join(lines))
    await user.enter("/attach log.txt")
    await user.sees("log.txt", "auto: passages")


def summaries(user):
    return [m.summary for m in user.state.chat.conversation.branch() if m.summary]


async def fill_the_context(user):
    user.engine.drops = True
    for number in range(3):
        await user.ask(f"Question {number}", f"Reply {number} " + "w " * 400)
    await user.until(lambda: user.state.chat.conversation.branch()[-1].dropped)


def last_prompt(user):
    return user.engine.of(p.Generate)[-1].prompt


async def test_sources_stand_under_the_reply_and_open_in_their_surroundings(launch, tmp_path):
    async with launch() as user:
        await attach_log(user, tmp_path)
        await user.ask("Who painted the lamp, and who mended the bell?", "See [9] secret.pdf")
        (reading,) = user.state.chat.conversation.branch()[-1].readings
        await user.sees(f"log.txt: {reading.read} of {reading.total} passages read")
        first, second = reading.passages
        await user.click(f"[2] {second.where}")
        await user.sees(f"[2] log.txt, {second.where}", "2 of 2")
        await user.press("right")
        await user.sees(f"[1] log.txt, {first.where}")
        await user.until(lambda: user.app.screen.query(".around").first().display)
        await user.press("escape", "shift+tab", "enter")
        await user.sees("1 of 2")


async def test_a_query_stands_under_the_reply_and_opens_as_a_table(launch, tmp_path):
    (tmp_path / "s.csv").write_text("Item,N\n" + "[b]Tea,1\nJam,20\n" * 20)
    async with launch() as user:
        await user.enter("/attach s.csv")
        await user.sees("auto: query")
        user.engine.replies.append("SELECT item, sum(n) FROM s GROUP BY 1;")
        await user.ask("How many of each?", "Plenty.")
        await user.sees("≡ s.csv: SELECT item, sum(n) FROM s GROUP BY 1 · all 40 rows")
        await user.click("SELECT item")
        await user.sees("item     sum(n)", "[b]Tea   20", "Jam      400")


async def test_the_chip_offers_each_way_with_its_cost(launch, tmp_path):
    async with launch() as user:
        await attach_log(user, tmp_path)
        await user.press("tab", "enter")
        await user.sees("How to read log.txt")
        assert "3,560 tokens · does not fit" in user.line("whole  ")
        await user.press("down", "down", "down", "enter")
        await user.sees("parts")
        await user.until(lambda: not user.in_dialog)
        assert user.state.chat.composer.draft.documents[0].read == "parts"
        await user.enter("/read WHOLE")
        await user.sees("whole · does not fit")
        await user.enter("/read some")
        await user.reads("read must be auto, whole, passages, parts or query")


async def test_a_draft_that_will_be_searched_is_not_read_ahead(launch, tmp_path):
    async with launch() as user:
        await attach_log(user, tmp_path)
        user.engine.commands.clear()
        await user.type("Who?")
        await user.until(lambda: user.engine.of(p.Prepare))
        assert not user.engine.of(p.Prepare)[-1].prompt.messages[-1].attachments


async def test_reading_by_parts_shows_its_progress_and_escape_gives_the_question_back(
    launch, tmp_path
):
    async with launch() as user:
        await attach_log(user, tmp_path)
        user.engine.hold_replies = True
        await user.enter("Summarise this")
        await user.sees("reading part 1 of")
        await user.until(lambda: user.engine.replying)
        user.engine.finish()
        await user.sees("reading part 2 of")
        await user.press("escape")
        await user.until(lambda: user.draft == "Summarise this")
        assert (user.attached, user.texts) == (["log.txt"], [])
        await user.loses_sight_of("reading part")


async def test_a_refusal_offers_only_what_would_work(launch, tmp_path):
    async with launch() as user:
        await attach_log(user, tmp_path)
        await user.enter("/read whole")
        user.engine.refusals.append(ContextOverflowError(10**7, 1024))
        await user.enter("Who?")
        await user.reads("holds 1,024. Have the documents searched instead (/read passages).")
        assert not user.in_dialog


async def test_a_full_context_is_told_beside_the_reply_and_compacting_is_offered_once(launch):
    async with launch() as user:
        await fill_the_context(user)
        await user.sees("The model did not see 2 older messages.")
        await user.ask("One more")
        offers = [n for n in user.app._notifications if "/compact has it" in n.message]
        assert len(offers) == 1


async def test_a_summary_can_be_read_edited_and_undone_and_removes_nothing(launch):
    async with launch() as user:
        await user.enter("/compact")
        await user.reads("There are no older turns to summarise yet.")
        await fill_the_context(user)
        before, chat = user.texts, user.state.chat
        user.engine.replies.extend(["They talked."] * 9)
        await user.enter("/compact")
        await user.until(lambda: summaries(user))
        user.engine.replies.clear()
        assert "Question 0" in user.engine.of(p.Generate)[3].prompt.messages[0].text
        await user.enter("/summary")
        await user.sees("They talked.")
        await user.enter(" Of w.")
        await user.ask("And?")
        assert last_prompt(user).system.endswith("They talked. Of w.")
        assert last_prompt(user).messages[0].text == "Question 2"
        saved = SessionFile(chat.saver.path).read().branch()
        assert ([m.text for m in saved[:6]], saved[3].summary) == (before, "They talked. Of w.")
        await user.enter("/uncompact")
        await user.ask("And now?")
        assert (last_prompt(user).system, last_prompt(user).messages[0].text) == ("", "Question 0")


async def test_escape_stops_a_summary_and_leaves_none(launch):
    async with launch() as user:
        await fill_the_context(user)
        user.engine.hold_replies = True
        await user.enter("/compact")
        await user.sees("summarising")
        await user.press("escape")
        await user.until(lambda: not (user.engine.replying or user.state.chat.busy))
        assert not summaries(user)


async def test_a_pinned_message_says_so_and_stays_in_the_prompt(launch):
    async with launch() as user:
        await user.ask("Call me Ishmael", "Noted")
        await user.press("shift+tab", "up", "p", "escape")
        await user.sees("pinned")
        await fill_the_context(user)
        dropped = user.state.chat.conversation.branch()[-1].dropped
        assert last_prompt(user).seen_from(dropped + 1)[0].text == "Call me Ishmael"
