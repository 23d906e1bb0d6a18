import sys
from contextlib import nullcontext

import pytest

from termchat.core.errors import TermchatError
from termchat.system import editor
from tests.support.samples import circle, disc, encoded
from tests.support.scripted import failing_disk, install
from tests.support.serving import wait_for


async def test_a_reply_streams_in_and_escape_stops_it(launch):
    async with launch() as user:
        await user.sees("New conversation", "plain · Q4_K_M", "0/1,024 · CPU")
        await user.begin("Count")
        await user.sees("one two", "Esc stop")
        await user.enter("Next")
        await user.sees("1 message waiting")
        await user.press("escape")
        await user.sees("2 tokens", "stopped")
        assert (user.texts, user.draft) == (["Count", "one two"], "Next")


async def test_a_load_shows_progress_and_its_failure_returns_the_message(launch):
    async with launch(hold_loads=True) as user:
        await user.sees("loading", "50%")
        await user.enter("Early")
        assert user.draft == ""
        await user.until(lambda: user.state.chat.turn)
        user.engine.load_errors.append(TermchatError("model", "Out of memory."))
        user.engine.finish_load()
        await user.sees("Out of memory.", "❯ Early", "not loaded")


async def test_the_draft_survives_a_restart(launch):
    async with launch() as user:
        await user.type("One")
        await user.press("ctrl+j")
        await user.type("Two")
    async with launch() as user:
        assert user.draft == "One\nTwo"


async def test_up_recalls_prompts_but_never_replaces_new_work(launch):
    async with launch() as user:
        await user.ask("First", "A")
        await user.ask("Second", "B")
        seen = []
        for key in ("up", "up", "up", "down", "down"):
            await user.press(key)
            seen.append(user.draft)
        assert seen == ["Second", "First", "First", "Second", ""]
        await user.press("x", "up")
        assert user.draft == "x"


async def test_commands_complete_and_other_slashes_are_text(launch):
    async with launch() as user:
        for text in ("/etc/hosts is a file", "/new ideas, please"):
            await user.ask(text, f"On {text}")
        await user.type("/re")
        await user.sees("/rename TITLE", "❯ /retry")
        await user.type("n")
        await user.press("tab")
        await user.enter("Hosts")
        await user.until(lambda: user.screen.startswith(" Hosts"))
        await user.type("/he")
        await user.click("Help")
        await user.sees("While writing")


async def test_a_command_that_failed_can_be_recalled(launch):
    async with launch() as user:
        await user.enter("/model seenig")
        await user.sees("seeing")
        await user.press("up")
        assert user.draft == "/model seenig"


async def test_dropped_files_attach_and_prose_stays_prose(launch, tmp_path):
    picture = circle(tmp_path / "red circle.png", "red")
    async with launch(model="seeing") as user:
        await user.paste(f"'{picture}' ")
        await user.sees("red circle.png", "[img-0] 256×256", "64 tokens", "▀")
        await user.paste(f"See {tmp_path}\r\nplease")
        assert user.draft == f"See {tmp_path}\nplease"


async def test_an_attachment_is_placed_viewed_and_removed_by_key_or_mouse(launch, tmp_path):
    async with launch(model="seeing") as user:
        await user.paste(" ".join(str(circle(tmp_path / f"{c}.png", c)) for c in ("red", "blue")))
        await user.sees("[img-1]")
        await user.press("tab", "right", "enter")
        await user.click("red.png")
        assert user.draft == "[img-1][img-0]"
        await user.press("tab", "v")
        await user.until(lambda: user.screen.count("▀") > 400)
        await user.press("escape", "tab", "delete")
        await user.loses_sight_of("red.png")
        assert (user.attached, user.draft) == (["blue.png"], "[img-0]")
        await user.click("✕")
        assert (user.attached, user.draft) == ([], "")


async def test_the_clipboard_gives_text_or_an_image(launch, clipboard):
    async with launch(model="seeing") as user:
        await user.press("ctrl+v")
        await user.sees("The clipboard is empty")
        for clipboard.content, shown in (("Words", "❯ Words"), (encoded(disc("red")), "[img-0]")):
            await user.press("ctrl+v")
            await user.sees(shown)
        assert user.attached == ["pasted image.png"]


async def test_a_large_paste_becomes_a_document_and_arrives_whole(launch):
    text = "A line of a log\n" * 50_000
    async with launch() as user:
        await user.paste(text)
        await user.sees("pasted text", "800 kB")
        await user.ask("Which line?")
        (file,) = user.state.chat.conversation.branch()[0].attachments
        assert user.state.chat.saver.locate(file).source.read_text() == text


async def test_an_image_for_a_text_model_offers_the_vision_models(launch, tmp_path):
    async with launch() as user:
        await user.type("Colour?")
        await user.paste(str(circle(tmp_path / "red.png", "red")))
        await user.sees("Vision models", "cannot see red.png", "❯ seeing")
        assert "SmolLM2" not in user.screen
        await user.press("enter")
        await user.ask("", "Red")
        assert (user.texts, user.state.model.name) == (["Colour?", "Red"], "seeing")


async def test_without_a_vision_model_only_starters_that_see_are_offered(launch, folders, tmp_path):
    install(folders.models, "plain")
    async with launch() as user:
        await user.paste(str(circle(tmp_path / "red.png", "red")))
        await user.sees("Vision models", "↓ SmolVLM")
        assert "SmolLM2" not in user.screen


@pytest.mark.parametrize(
    ("script", "draft", "shown"),
    [
        ("open(sys.argv[1], 'a').write(' more\\n')", "Draft more", "Draft more"),
        ("open(sys.argv[1], 'w')", "", "Ask anything"),
        ("sys.exit(1)", "Draft", "The editor"),
    ],
)
async def test_the_editor_gets_the_draft(launch, monkeypatch, tmp_path, script, draft, shown):
    (tmp_path / "editor.py").write_text(f"import sys\n{script}")
    monkeypatch.setenv("EDITOR", f'"{sys.executable}" editor.py')
    async with launch() as user:
        monkeypatch.setattr(user.app, "suspend", nullcontext)
        await user.type("Draft")
        await user.press("ctrl+g")
        await user.sees(shown)
        assert user.draft == draft


async def test_a_reply_is_saved_while_the_editor_is_open(launch, monkeypatch):
    def edit(text):
        user.engine.release()
        wait_for(lambda: "one two three" in user.state.chat.saver.path.read_text())
        user.engine.fail(TermchatError("engine", "Failed."))
        wait_for(lambda: not user.state.chat.composer.waiting)
        return f"{text} more".encode()

    monkeypatch.setattr(editor, "edit", edit)
    async with launch() as user:
        monkeypatch.setattr(user.app, "suspend", nullcontext)
        await user.begin("Q")
        await user.enter("Waiting")
        await user.type("Draft")
        await user.burst("ctrl+g", "!")
        assert user.draft == "Waiting\n\nDraft more!"


async def test_the_model_is_enlarged_and_unloaded_by_command(launch):
    async with launch() as user:
        await user.enter("/enlarge")
        await user.sees("/2,048 · CPU")
        await user.enter("/unload")
        await user.sees("not loaded")
        assert not user.engine.loaded


async def test_a_full_context_offers_a_larger_one(launch):
    async with launch() as user:
        await user.paste("word " * 1100)
        await user.press("enter")
        await user.sees("needs 1,100 tokens", "enlarge it to 2,048")
        await user.click("enlarge it to")
        await user.sees("It is a fine day.", "/2,048")


async def test_a_full_disk_offers_another_place_and_guards_quitting(launch, folders, tmp_path):
    async with launch() as user:
        with failing_disk(folders.config):
            await user.ask("Keep this")
            await user.sees("Save elsewhere")
            await user.reads("No space left")
            await user.press("escape")
            await user.sees("Not saved")
            await user.press("ctrl+q")
            await user.sees("quit, and lose it")
            await user.press("ctrl+q", "escape")
            assert not user.in_dialog
            await user.enter("/save-as kept.toml")
            await user.loses_sight_of("Not saved")
    assert "Keep this" in (tmp_path / "kept.toml").read_text()
