"""The app when it cannot save. `never_blocked` watches these, as it does every test of the app."""

import asyncio
from pathlib import Path

import pytest
from filelock import FileLock

from termchat.core.protocol import Generate
from termchat.store.export import file as export_file
from termchat.store.locking import LOCK_NAME
from termchat.store.sessions import rescue
from termchat.store.sessions.file import SessionFile
from termchat.ui.chat.state.chat import ChatState
from tests.support.scripted import failing_disk


def texts_in(path):
    return [message.text for message in SessionFile(path).read().messages.values()]


@pytest.mark.parametrize(
    ("key", "verb"), [("ctrl+q", "quit, and lose it"), ("ctrl+n", "leave it for now")]
)
async def test_a_draft_that_is_not_saved_says_so_and_leaving_asks(launch, folders, key, verb):
    async with launch() as user:
        await user.ask("Q")
        with failing_disk(folders.config):
            await user.type("Precious")
            await user.sees("Draft not saved")
            await user.press(key)
            await user.sees(verb)
            await user.press("escape")
            assert user.draft == "Precious"
        await user.loses_sight_of("Draft not saved")
    async with launch(user.state.chat.saver.path) as user:
        assert user.draft == "Precious"


async def test_a_draft_that_is_left_before_its_save_fails_is_told_and_kept(launch, folders):
    async with launch() as user:
        await user.ask("Q")
        with failing_disk(folders.config):
            user.state.chat.composer.type("Precious")
            user.state.open(None)
            await user.sees("Another chat is not saved")
            await user.press("ctrl+q")
            await user.sees("quit, and lose it")
            await user.press("escape", "f3")
            assert user.draft == "Precious"


@pytest.mark.parametrize("mended", [False, True])
async def test_a_reply_to_a_broken_file_is_offered_at_the_next_start(launch, monkeypatch, mended):
    async with launch() as user:
        await user.ask("Q", "A")
        whole = (path := user.state.chat.saver.path).read_text()
        path.write_text(whole + "[[oops")
        await user.ask("More", "B")
        await user.sees("Not saved")
    if mended:
        path.write_text(whole)
    monkeypatch.setattr(rescue, "is_running", lambda _: False)
    async with launch() as user:
        await user.sees("A conversation was rescued")
        await user.press("enter")
        await user.until(lambda: user.texts == ["Q", "A", "More", "B"])
        assert (user.state.chat.saver.path == path) == mended
    assert mended or path.read_text() == whole + "[[oops"
    assert texts_in(user.state.chat.saver.path) == ["Q", "A", "More", "B"]


async def test_a_held_lock_holds_up_neither_keys_nor_the_reply(launch, folders):
    async with launch() as user:
        await user.ask("Q", "A")
        path, lock = user.state.chat.saver.path, FileLock(folders.sessions / LOCK_NAME)
        with lock:
            user.state.chat.composer.type("More")
            await user.state.send()
            user.main.composer.add("typed")
            await asyncio.sleep(0)
            assert user.draft == "typed" and len(user.engine.of(Generate)) == 1
            await user.sees("fine day", "Not saved")
            assert texts_in(user.state.chat.saver.problem.rescue)[2] == "More"
        await user.loses_sight_of("Not saved")
        assert texts_in(path)[2:] == ["More", "It is a fine day."]
        assert rescue.rescue_paths(folders.state) == []


async def test_an_unexpected_failure_of_an_export_is_shown_and_it_can_be_done_again(
    launch, fault, tmp_path
):
    async with launch() as user:
        await user.ask("Q", "A")
        with fault(export_file, "write_export"):
            await user.enter("/export kept.md")
            await user.sees("Gremlins")
        await user.ask("More", "B")
        await user.enter("/export kept.md")
        await user.until((tmp_path / "kept.md").exists)
        assert "More" in (tmp_path / "kept.md").read_text()


@pytest.mark.parametrize(("key", "method"), [("f2", "answer_now"), ("enter", "send")])
async def test_an_unexpected_failure_of_an_action_is_shown_and_keeps_the_draft(
    launch, fault, key, method
):
    async with launch() as user:
        await user.type("Precious")
        with fault(ChatState, method):
            await user.press(key)
            await user.sees("Gremlins")
        await user.ask("", "A")
        assert texts_in(user.state.chat.saver.path) == ["Precious", "A"]


async def test_the_app_goes_on_when_its_working_folder_is_removed(launch, tmp_path):
    (note := Path.home() / "note.txt").write_text("Words")
    async with launch() as user:
        await user.ask("Q")
        tmp_path.rmdir()
        for line in ("/attach a.txt", "/export a.md", "/save-as a.toml"):
            await user.enter(line)
            await user.reads("The working folder has been removed")
            await user.press("ctrl+x")
            user.app.clear_notifications()
            await user.loses_sight_of("The working folder")
        await user.press("ctrl+o")
        await user.sees("note.txt")
        await user.press("escape")
        await user.enter(f"/attach {note}")
        await user.until(lambda: user.attached == ["note.txt"])
        await user.enter("/export ~/a.md")
        await user.until((Path.home() / "a.md").exists)
        await user.press("ctrl+n")
        await user.enter("/model seeing")
        await user.ask("Still there?", "Yes")
        assert (user.texts[0], user.state.model.name) == ("Still there?", "seeing")
        assert user.state.chat.session.tools.folder == tmp_path
