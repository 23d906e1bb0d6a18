import json

from textual.events import MouseDown, MouseMove, MouseUp

from termchat.core.message import Usage
from termchat.core.protocol import TokenProbability
from termchat.ui.chat.inspector import Inspector
from termchat.ui.chat.state.inspection import Inspection
from tests.support.samples import circle


async def test_the_cursor_edits_retries_and_moves_among_branches(launch):
    async with launch() as user:
        await user.ask("Question", "First")
        user.engine.replies += ["Second", " more"]
        await user.press("shift+tab", "r")
        await user.sees("Second", "‹ 2/2 ›")
        await user.press("n")
        await user.sees("Second more")
        await user.press("left")
        await user.sees("First", "‹ 1/2 ›")
        await user.click("›")
        await user.sees("Second more")
        await user.press("up", "e")
        await user.sees("❯ Question", "send as a new branch")
        await user.press("escape")
        assert user.draft == ""
        await user.enter("/edit")
        await user.ask("s", "Third")
        assert user.texts == ["Questions", "Third"]


async def test_a_deletion_is_undone(launch):
    async with launch() as user:
        await user.ask("Question")
        await user.press("shift+tab", "d")
        await user.sees("Deleted 1 message. To undo: u")
        await user.press("u")
        assert user.texts == ["Question", "A"]
        await user.press("up", "d")
        await user.sees("Deleted 2 messages. To undo: /undo")
        await user.enter("/undo")
        assert user.texts == ["Question", "A"]


async def test_copying_reaches_both_clipboards(launch, clipboard):
    reply = "```py\nfirst()\n```\n\n```sh\nsecond\n```"
    async with launch() as user:
        await user.ask("Code", reply)
        await user.press("shift+tab", "c")
        await user.until(lambda: clipboard.content == user.app.clipboard == reply)
        await user.press("b")
        await user.sees("Copy a code block")
        await user.press("down", "enter")
        await user.until(lambda: clipboard.content.strip() == "second")


async def test_the_palette_acts_on_the_message_under_the_cursor(launch, clipboard):
    async with launch() as user:
        await user.ask("One", "Early")
        await user.ask("Two", "Late")
        await user.press("shift+tab", "up", "up", "ctrl+p")
        await user.enter("copy a message")
        await user.until(lambda: clipboard.content)
        assert clipboard.content == "Early"


async def test_ctrl_c_copies_a_selection_or_else_stops(launch, clipboard):
    async with launch() as user:
        await user.begin("Q")
        await user.sees("one two")
        x, y = user.at("one two")
        for kind, right in ((MouseDown, 0), (MouseMove, 2), (MouseMove, 3), (MouseUp, 3)):
            await user.mouse(kind, x + right, y)
        await user.press("ctrl+c")
        await user.until(lambda: clipboard.content.strip() == "one")
        assert user.engine.replying
        await user.press("ctrl+c")
        await user.sees("stopped")


async def test_a_link_opens_on_a_click(launch, monkeypatch):
    opened = []
    async with launch() as user:
        monkeypatch.setattr(user.app, "open_url", opened.append)
        await user.ask("Q", "[local](file:///notes) or [there](https://example.org/a)")
        await user.click("local")
        await user.click("there")
        assert opened == ["https://example.org/a"]


async def test_the_inspector_steps_through_tokens_and_forks(launch):
    async with launch() as user:
        await user.ask("Q", "The red door opens")
        await user.enter("/inspect")
        await user.sees("token 1 of 4")
        await user.press("tab")
        await user.sees("·door 35%")
        await user.press("end", "right", "left")
        await user.sees("token 3 of 4")
        await user.click("red door")
        await user.sees("token 2 of 4", "·other")
        user.engine.replies.append(" side")
        await user.press("down", "enter")
        await user.sees("The other side", "‹ 2/2 ›")


async def test_the_inspector_keeps_the_indentation_of_code(launch):
    tokens = tuple(TokenProbability(text, 1, ()) for text in ("if x:", "\n   ", " pass"))
    async with launch() as user:
        await user.app.push_screen(Inspector(Inspection(1, "plain", tokens), Usage(55, 24)))
        await user.sees("prompt of 55, 24 cached")
        await user.sees("│ if x:↵", "│     pass")


async def test_find_steps_through_matches(launch):
    async with launch(size=(80, 14)) as user:
        await user.ask("One", "An early Needle")
        await user.ask("Two", "hay\n\n" * 20 + "a late needle")
        await user.press("ctrl+f")
        await user.type("NEEDLE")
        await user.sees("message 2 of 2", "a late needle")
        await user.press("enter")
        await user.sees("message 1 of 2", "An early Needle")
        await user.type("s")
        await user.sees("no match")
        await user.press("escape")
        await user.type("x")
        assert user.draft == "x"


async def test_a_sent_image_opens_at_full_size_until_it_goes_missing(launch, folders, tmp_path):
    async with launch(model="seeing") as user:
        await user.enter(f"/attach {circle(tmp_path / 'red.png', 'red').name}")
        await user.sees("[img-0]")
        await user.ask("Look")
        await user.enter("/view")
        await user.until(lambda: user.in_dialog and user.screen.count("▀") > 400)
    next(folders.sessions.glob("attachments/*")).unlink()
    async with launch(user.state.chat.saver.path) as user:
        await user.sees("missing")
        await user.enter("/view")
        await user.sees("no image or document to show")


async def test_saved_conversations_are_listed_and_a_search_jumps_to_another_branch(launch):
    async with launch() as user:
        await user.press("ctrl+r")
        await user.sees("No conversation has been saved yet.")
        await user.press("escape")
        await user.ask("Older", "About walruses")
        await user.ask("/retry", "About seals")
        await user.press("ctrl+n")
        await user.ask("Newer")
        await user.press("ctrl+r")
        await user.sees("❯ Newer", "Older", "2 messages · plain")
        await user.type("walrus")
        await user.sees("❯ Older", "About walruses")
        await user.press("enter")
        await user.sees("‹ 1/2 ›")
        await user.type("And more")
        assert (user.texts, user.draft) == (["Older", "About walruses"], "And more")


async def test_the_list_renames_exports_trashes_and_restores(launch, folders, tmp_path):
    async with launch() as user:
        await user.ask("Title", "Reply")
        await user.press("ctrl+n", "ctrl+r")
        await user.sees("❯ Title")
        await user.press("f2")
        await user.enter(" two")
        await user.sees("❯ Title two")
        await user.press("ctrl+e", "ctrl+u")
        await user.enter("out.json")
        await user.sees("Exported")
        assert json.loads((tmp_path / "out.json").read_text())["title"] == "Title two"
        await user.press("ctrl+d")
        await user.sees("Moved to the trash")
        assert not list(folders.sessions.glob("*.toml"))
        user.app.clear_notifications()
        await user.press("escape", "ctrl+r", "ctrl+z")
        await user.click("❯ Title two")
        await user.until(lambda: user.texts == ["Title", "Reply"])
        await user.enter("/export out.md")
        assert "Reply" in (tmp_path / "out.md").read_text()


async def test_a_broken_file_is_listed_with_its_cause_and_hides_no_other(launch, folders):
    async with launch() as user:
        await user.ask("Whole")
        (folders.sessions / "broken.toml").write_text("[[oops")
        await user.press("ctrl+r")
        await user.sees("cannot be opened", "Whole")
        await user.sees("❯ broken")
        await user.press("enter")
        await user.until(lambda: not user.in_dialog)
        await user.reads("line 1")
        assert user.texts == ["Whole", "A"]
