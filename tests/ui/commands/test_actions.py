import re
from pathlib import Path

import pytest
from textual.events import MouseDown, MouseUp

from termchat import ui
from termchat.core.errors import TermchatError
from termchat.ui.chat import bars, view
from termchat.ui.commands.action import _MOST_WANTED
from termchat.ui.commands.keymap import Keymap
from termchat.ui.composer.actions import ComposerActions
from termchat.ui.history.state import SavedChats
from termchat.ui.registry import ACTIONS
from termchat.ui.tools import approval
from termchat.ui.transcript import buttons
from tests.support.samples import circle

TRICKY = "[/mnt/x] [bold]b\x1b[31m"
SHOWN = "[/mnt/x] [bold]b␛[31m"


@pytest.mark.parametrize(
    ("state", "size"),
    [
        ("no model", (80, 24)),
        ("loading", (80, 24)),
        ("mid-reply", (80, 24)),
        ("answered", (1, 1)),
        ("answered", (20, 6)),
        ("answered", (300, 90)),
    ],
)
async def test_every_action_is_safe(launch, tmp_path, state, size):
    model = "" if state == "no model" else "seeing"
    async with launch(model=model, size=size, hold_loads=state == "loading") as user:
        await user.press(*["escape"] * user.in_dialog)
        if state == "answered":
            await user.paste(str(circle(tmp_path / "red.png", "red")))
            await user.until(lambda: user.attached)
        for action in (action for action in ACTIONS if action != "quit"):
            if state == "mid-reply" and not user.engine.replying:
                ComposerActions(user.main).put("")
                await user.begin("Q")
            elif state == "answered" and not user.texts:
                await user.ask("Q", "```\ncode\n```")
            user.main.perform(action)
            await user.settle()
            await user.press(*["down", "tab"] * user.in_dialog)
            assert len(user.strips) == size[1]
            while user.in_dialog:
                await user.press("escape")
            user.main.close_panel()
            user.app.clear_notifications()
        user.main.perform("quit")
        await user.until(lambda: user.app.return_code is not None)
    assert user.app.return_code == 0


async def test_markup_and_escapes_are_shown_as_typed_everywhere(launch, tmp_path):
    (tmp_path / "[bold]a\x1b[31m.txt").write_text(TRICKY)

    async def shows(*texts):
        await user.sees(*texts)
        assert "\x1b" not in user.screen

    async with launch(size=(120, 30)) as user:
        await user.ask("Q", f"Reply {TRICKY}")
        await SavedChats(user.state).rename(None, f"Title {TRICKY}")
        user.settings.set_system(TRICKY)
        await shows(f"Title {SHOWN}", f"Reply {SHOWN}")
        for opening, expected in [
            ("/sampling", SHOWN),
            ("/system", f"  {SHOWN}"),
            ("/rename", f"  Title {SHOWN}"),
            ("/chats", f"❯ Title {SHOWN}"),
            ("/inspect", "token 1 of 3"),
        ]:
            await user.enter(opening)
            await user.until(lambda: user.app.focused is not user.main.composer)
            await shows(expected)
            await user.press("escape")
        await user.press("ctrl+o")
        await shows("❯ [bold]a␛[31m.txt", SHOWN)
        await user.press("enter")
        await shows("[bold]a␛[31m.txt", "document")
        user.engine.refusals.append(TermchatError("engine", f"Error {TRICKY}"))
        await user.press("enter")
        await shows(f"Error {SHOWN}")


async def test_the_palette_runs_an_action_and_help_lists_them_all(launch):
    async with launch(size=(100, 80)) as user:
        await user.press("ctrl+p")
        await user.enter("help")
        await user.sees("While writing")
        seen = user.screen
        await user.press("end")
        await user.sees("config.toml")
        assert [a.id for a in ACTIONS.values() if a.title not in seen + user.screen] == []
        await user.mouse(MouseDown, 0, 0)
        await user.mouse(MouseUp, 0, 0)
        assert not user.in_dialog


async def test_a_theme_is_previewed_and_remembered_only_if_chosen(launch):
    async with launch(config='theme = "ember"') as user:
        for key, kept in (("escape", "ember"), ("enter", "light")):
            await user.enter("/theme")
            await user.type("light")
            await user.until(lambda: user.app.theme == "light")
            await user.press(key)
            await user.until(lambda kept=kept: user.app.theme == kept and not user.in_dialog)
    async with launch(config='theme = "ember"') as user:
        assert user.app.theme == "light"


async def test_no_color_leaves_only_greys(launch, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with launch() as user:
        await user.ask("Q", "`code` and **more**")
        await user.press("ctrl+s")
        await user.sees("Temperature")
        styles = [segment.style for strip in user.strips for segment in strip if segment.style]
        colours = {c.get_truecolor() for s in styles for c in (s.color, s.bgcolor) if c}
        assert len(colours) > 2
        assert all(red == green == blue for red, green, blue in colours)


async def test_remapped_keys_work_and_wrong_entries_are_named(launch):
    config = 'theme = "drak"\n[keys]\nretry = "Ctrl-T"\nmodel = "f5"\nsampeling = "f6"'
    async with launch(config=config) as user:
        await user.sees("sampeling", "drak", "F5 model")
        await user.ask("Q")
        user.engine.replies.append("Again")
        await user.press("ctrl+l", "ctrl+t")
        await user.until(lambda: user.texts == ["Q", "Again"])
        assert not user.in_dialog


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fnid": "f3"}, "fnid: there is no such action"),
        ({"find": "ctrl+banana"}, "find: ctrl+banana is not a key"),
        ({"find": "f"}, "find: f is needed for typing"),
        ({"new": "f3", "find": "f3"}, "find: f3 is given to new"),
    ],
)
def test_a_wrong_key_leaves_the_usual_one(keys, cause):
    keymap = Keymap(ACTIONS, keys)
    (problem,) = keymap.problems
    assert cause in problem
    assert keymap.action("ctrl+f", "composer") == "find"


def test_a_key_is_taken_only_from_an_action_that_it_would_hide():
    keymap = Keymap(ACTIONS, {"edit": "enter", "find": "ctrl+n"})
    assert keymap.action("enter", "message") == "edit"
    assert keymap.action("enter", "composer") == "send"
    assert keymap.label("new") == "/new"


def test_every_action_that_the_source_names_exists():
    named = {*_MOST_WANTED, *approval._ELSEWHERE}
    named |= set(view._WELCOME.values()) - {"/", "@"}
    named.update(*bars._HINTS.values(), *bars._DRAFT_HINTS.values(), *buttons._ACTIONS.values())
    uses = r'(?:perform\(|perform, |keymap\.labels?\(|MessageButton\(|\.id [!=]= |actions\[)"(\w+)"'
    source = "".join(path.read_text() for path in Path(ui.__file__).parent.rglob("*.py"))
    inline = set(re.findall(uses, source)) - {"confirm"}  # a widget's id
    in_title = set(re.findall(r'spot\(.*, "(\w+)"\)', source))
    assert {"save_as", "uncompact", "help"} <= inline and "rename" in in_title
    assert (named | inline | in_title) - set(ACTIONS) == set()


async def test_keys_typed_ahead_wait_for_a_reply_to_stop_and_for_a_panel_to_open(launch):
    async with launch() as user:
        await user.begin("Q")
        await user.burst("shift+tab", "d", "u")
        assert user.texts == ["Q", "one two"] and "no deletion" not in user.screen
        await user.burst("escape", "ctrl+s", "1", "enter", "escape", "ctrl+f", "Q", "escape", "x")
        assert (user.settings.values.sampling.temperature, user.draft) == (1, "x")
