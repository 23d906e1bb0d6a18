"""What a newcomer can see, find and click outside the transcript."""

import pytest
from textual import events

from termchat.core.conversation import Conversation
from termchat.core.message import Message, Usage
from termchat.core.sampling import Sampling
from termchat.store.sessions.file import SessionFile
from termchat.ui import window
from termchat.ui.commands.keymap import Keymap
from termchat.ui.commands.palette import palette_entries
from termchat.ui.fuzzy import by_words
from termchat.ui.registry import ACTIONS


async def test_the_first_screen_shows_the_ways_in_and_an_empty_meter(launch):
    async with launch() as user:
        await user.sees("Shift+Tab", "context ░░░░░░ 0/1,024")
        assert user.line("Commands").split()[-1] == "/"
        assert user.line("Mention a file").split()[-1] == "@"
        await user.sees("a folder", "/tools", "/persona")


async def test_a_resumed_chats_meter_starts_from_its_last_reply(launch, folders):
    chat = Conversation()
    chat.add(0, Message.of("user", "Q"))
    chat.add(1, Message.of("assistant", "A", usage=Usage(280, 0, 20)))
    SessionFile(path := folders.sessions / "chat.toml").write(chat)
    async with launch(path, hold_loads=True) as user:
        assert user.state.status.context.used == 300


async def test_the_title_bar_and_the_hints_can_be_clicked(launch):
    async with launch() as user:
        for text, opened in [
            ("plain · Q4", "load options"),
            ("^R chats", "Conversations"),
            ("^O attach", "Tab mark"),
            ("New conversation", "Rename"),
        ]:
            await user.click(text)
            await user.sees(opened)
            await user.click("Esc close")
            assert not user.in_dialog
        await user.begin("Q")
        await user.click("Esc stop", right=5)
        await user.sees("stopped")
        await user.press("shift+tab")
        await user.click("d delete")
        assert user.texts == ["Q"]


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("temperature", "❯ Sampling: temperature"),
        ("regenerate", "❯ Retry a reply"),
        ("clear", "❯ New conversation, same settings"),
        ("exit", "❯ Quit"),
        ("mcp", "❯ Turn tools on or off"),
        ("banana", "Nothing matches."),
    ],
)
async def test_the_palette_knows_other_words_for_things(launch, typed, found):
    async with launch() as user:
        await user.press("ctrl+p")
        await user.sees("❯ New conversation", "Choose a persona")
        assert "Send the message" not in user.screen
        await user.type(typed)
        await user.sees(found)


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        *(("dark", "theme"), ("dark mode", "theme"), ("share", "export"), ("exprot", "export")),
        *(("change the model", "model"), ("delete chat", "chats"), ("upload", "attach")),
        *(("ctrl+r", "chats"), ("copy code", "copy_code"), ("cat", None), ("weather", None)),
        ("undo", "undo"),
    ],
)
def test_the_palette_goes_by_words_and_not_by_scattered_letters(typed, first):
    entries = palette_entries(Keymap(ACTIONS, {}), Sampling(), answered=True, on_message=False)
    found = by_words(typed, entries, lambda each: f"{each.title} {each.remark} {each.keywords}")
    assert (found[0].target.id if found else None) == first


async def test_the_palette_opens_a_sampling_control_in_a_closed_group(launch):
    async with launch() as user:
        await user.press("ctrl+p")
        await user.enter("seed")
        await user.enter("42")
        await user.sees("Chances of the next token", "Seed")
        assert user.state.chat.conversation.sampling == {"seed": 42}


async def test_help_shows_no_ids(launch):
    async with launch(size=(100, 80)) as user:
        await user.press("f1")
        await user.sees("While writing", "Ctrl+X")
        last_words = {line.strip("│ ▏").rpartition("  ")[2] for line in user.screen.splitlines()}
        assert not last_words & set(ACTIONS) and "/editor" in last_words


@pytest.mark.parametrize(
    ("away", "long_s", "config", "notified"),
    [
        (True, 0, "", True),
        (False, 0, "", False),
        (True, 60, "", False),
        (True, 0, "notify = false", False),
    ],
)
async def test_only_a_long_reply_that_ends_unwatched_notifies(
    launch, monkeypatch, away, long_s, config, notified
):
    monkeypatch.setattr(window, "LONG_REPLY_S", long_s)
    async with launch(config=config) as user:
        written = []
        monkeypatch.setattr(user.app._driver, "write", written.append)
        await user.begin("Count")
        user.app.post_message(events.AppBlur() if away else events.AppFocus())
        await user.settle()
        user.engine.finish("stop")
        await user.until(lambda: not user.state.chat.turn)
        assert ("\x1b]9;The reply is ready: Count\x07\x07" in written) == notified


async def test_a_dialog_that_opened_while_the_user_was_away_takes_their_typing(launch):
    async with launch() as user:
        user.app.post_message(events.AppBlur())
        await user.settle()
        user.main.perform("model")
        await user.sees("load options")
        await user.enter("seeing")
        assert user.state.model.name == "seeing"
