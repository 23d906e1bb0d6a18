"""Approval, calls in the transcript, and `/tools`."""

import asyncio
from pathlib import Path

import pytest

from termchat.ui.tools.state.typing_guard import PAUSE_S
from tests.support.sandbox import needs_sandbox

WRITE = ("files.write", {"path": "note.txt", "content": "new line\n"})


async def turn_on_files(user):
    await user.enter("/tools")
    await user.sees("Tools: none on", "50 tokens")
    await user.press("space")
    await user.sees("Tools: 6 on, which add 300 tokens")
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
        user.engine.calls.append([("files.read", {"path": "note.txt"})])
        await ask_to_write(user)
        await user.sees("note.txt", "- old line", "+ new line", f"in {tmp_path}"[:60])
        assert user.screen.count("new line") == 1
        await pause(user)
        assert (tmp_path / "note.txt").read_text() == "old line\n"
        await user.press("enter")
        await user.sees("It is a fine day.", "✓")
        assert (tmp_path / "note.txt").read_text() == "new line\n"
        assert "Wrote 1 line" not in user.screen and tmp_path.name[-8:] in user.line("tools:")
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


async def test_a_folders_grant_outlasts_a_restart_until_it_is_taken_back(launch):
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await pause(user)
        await user.press("down", "down", "enter")
        await user.sees("It is a fine day.")
        path = user.state.chat.saver.path
    async with launch(path) as user:
        Path("note.txt").unlink()
        user.engine.calls += [[WRITE], []]
        user.engine.replies += ["", "Written."]
        await user.enter("Again")
        await user.sees("Written.")
        await user.enter("/tools")
        await user.sees("allowed")
        await user.press("delete", "escape")
        Path("note.txt").unlink()
        await ask_to_write(user)


async def test_a_question_waits_in_a_chat_that_was_left(launch):
    async with launch() as user:
        await turn_on_files(user)
        await ask_to_write(user)
        await user.press("ctrl+n")
        await user.sees("1 asks you")
        await user.press("f3")
        await user.sees("Run files.write?")


async def write_the_note(user):
    await turn_on_files(user)
    await ask_to_write(user)
    await pause(user)
    await user.press("enter")
    await user.sees("It is a fine day.", "1 file changed   changes  revert")


async def test_changes_are_shown_and_reverted(launch):
    async with launch() as user:
        await write_the_note(user)
        await user.enter("/changes")
        await user.sees("note.txt (new file)", "+new line")
        await user.press("escape")
        await user.click("revert")
        await user.sees("Revert 1 file?")
        await user.press("enter")
        await user.sees("Reverted 1 file.")
        await user.loses_sight_of("1 file changed")
        assert not Path("note.txt").exists()
        await user.enter("/revert")
        await user.sees("no changes on record")


@pytest.mark.parametrize(("command", "reverts"), [("/delete", True), ("/retry", False)])
async def test_deleting_or_retrying_a_turn_offers_to_revert_it(launch, command, reverts):
    async with launch() as user:
        await write_the_note(user)
        await user.enter(command)
        await user.sees("The changes to 1 file remain", "Revert them")
        await user.press(*["down"] * reverts, "enter")
        await user.loses_sight_of("files.write")
        assert Path("note.txt").exists() != reverts


@needs_sandbox
async def test_a_commands_output_shows_while_it_runs(launch):
    async with launch() as user:
        await user.enter("/tools")
        await user.sees("Tools: none on")
        await user.press(*["down"] * 7, "space", "escape")
        user.engine.calls.append([("shell.run", {"command": "echo $((6*7))nd; sleep 30"})])
        await user.enter("Go")
        await user.sees("Run shell.run?", "for this chat", "for this folder", "unconfined")
        await pause(user)
        await user.press("enter")
        await user.sees("│ 42nd", "running…")
