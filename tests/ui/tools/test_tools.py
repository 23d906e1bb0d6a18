"""Approval, calls in the transcript, and `/tools`."""

import asyncio

from termchat.ui.tools.state.typing_guard import PAUSE_S

WRITE = ("files.write", {"path": "note.txt", "content": "new line\n"})


async def turn_on_files(user):
    await user.enter("/tools")
    await user.sees("Tools: none on", "50 tokens")
    await user.press("space")
    await user.sees("Tools: 5 on, which add 250 tokens")
    await user.press("escape")
    await user.sees("tools: files")


async def ask_to_write(user):
    user.engine.calls += [[WRITE], []]
    await user.enter("Write it")
    await user.sees("Run files.write?")


async def pause(user):
    await user.until(lambda: user.app.screen._guard._quiet_since < float("inf"))
    await asyncio.sleep(PAUSE_S * 1.1)


async def test_a_write_shows_its_diff_runs_once_approved_and_folds_to_a_line(launch, tmp_path):
    (tmp_path / "note.txt").write_text("old line\n")
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await user.sees("note.txt", "- old line", "+ new line")
        await pause(user)
        assert (tmp_path / "note.txt").read_text() == "old line\n"
        await user.press("enter")
        await user.sees("It is a fine day.", "✓")
        assert (tmp_path / "note.txt").read_text() == "new line\n"
        assert "Wrote 1 line" not in user.screen
        await user.click("files.write")
        await user.sees("Wrote 1 line to note.txt.")
        await user.press("shift+tab", "t")
        await user.loses_sight_of("Wrote 1 line")


async def test_keys_typed_ahead_go_on_into_the_draft_and_answer_nothing(launch, tmp_path):
    async with launch() as user:
        await turn_on_files(user)
        user.engine.calls += [[WRITE], []]
        await user.type("Write it")
        await user.burst("enter", "y", "e", "s")
        await user.sees("Run files.write?")
        await pause(user)
        await user.press("enter")
        assert user.draft == "yes" and user.state.chat.session.approval
        await user.press("escape")
        await user.until(lambda: not user.in_dialog and not user.state.chat.turn)
        assert not (tmp_path / "note.txt").exists()


async def test_typing_denies_with_that_reason(launch, tmp_path):
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await pause(user)
        await user.enter("Not there")
        await user.sees("denied", "It is a fine day.")
        assert user.engine.asked[-1].endswith("Not there") and not (tmp_path / "note.txt").exists()


async def test_always_outlasts_a_restart_until_it_is_taken_back(launch):
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await pause(user)
        await user.press("down", "enter")
        await user.sees("It is a fine day.")
        path = user.state.chat.saver.path
    async with launch(path) as user:
        user.engine.calls += [[WRITE], []]
        user.engine.replies += ["", "Written."]
        await user.enter("Again")
        await user.sees("Written.")
        await user.enter("/tools")
        await user.sees("always")
        await user.press("delete", "escape")
        await ask_to_write(user)


async def test_a_question_waits_in_a_chat_that_was_left(launch):
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await user.press("ctrl+n")
        await user.sees("1 asks you")
        await user.press("f3")
        await user.sees("Run files.write?")
