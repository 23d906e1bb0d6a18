import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from termchat.core.message import Message
from termchat.media import clipboard as system_clipboard
from termchat.store.sessions.file import SessionFile
from termchat.ui.composer.state.pastes import Pastes
from tests.support.samples import circle

LOG = "".join(f"entry {number}\n" for number in range(40))
CHIP = "[Pasted 40 lines]"
LONG = st.sampled_from([LOG, LOG.upper(), LOG + LOG, "x" * 2000])


@given(st.lists(st.tuples(st.booleans(), LONG | st.sampled_from([CHIP, "x", "\n", "[", "]"]))))
def test_folding_never_changes_the_text(pieces):
    pastes, later = Pastes(), Pastes()
    shown = "".join(pastes.shown(text) if pasted else text for pasted, text in pieces)
    whole = "".join(text for _, text in pieces)
    assert pastes.unfolded(shown) == whole
    later.learn(pastes.marked(Message.of("user", whole)))
    assert later.unfolded(later.folded(whole)) == whole
    assert bool(later.chips(later.folded(whole))) == bool(pastes.chips(shown))


async def test_a_long_paste_is_folded_everywhere_but_arrives_whole(launch):
    async with launch() as user:
        await user.type("Read ")
        await user.paste(LOG)
        await user.type("and tell me")
    async with launch() as user:
        await user.sees(f"❯ Read {CHIP}and tell me", "^T unfold")
        await user.ask("")
        path = user.state.chat.saver.path
        asked = [command.prompt for command in user.engine.commands if hasattr(command, "prompt")]
        assert f"Read {LOG}and tell me" in [m.text for prompt in asked for m in prompt.messages]
    assert SessionFile(path).read().branch()[0].text == f"Read {LOG}and tell me"
    async with launch(path, size=(80, 60)) as user:
        await user.sees("▸ Pasted 40 lines  entry 0", "and tell me")
        assert "entry 39" not in user.screen
        await user.click("▸ Pasted")
        await user.sees("│ entry 39")
        await user.press("shift+tab", "up", "t")
        await user.loses_sight_of("entry 39")
        await user.press("e")
        await user.sees(f"❯ Read {CHIP}")
        await user.press("ctrl+f")
        await user.type("entry 27")
        await user.sees("│ entry 27")


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (["backspace"], "a"),
        (["ctrl+w"], "a"),
        (["backspace", "ctrl+z"], f"a{LOG}"),
        (["left", "b"], f"ab{LOG}"),
        (["home", "right", "right", "b"], f"a{LOG}b"),
        (["home", "right", "delete"], "a"),
        (["ctrl+t", "backspace"], f"a{LOG[:-1]}"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, list) else "",
)
async def test_a_chip_is_edited_as_one_character_until_it_is_unfolded(launch, keys, text):
    async with launch() as user:
        await user.type("a")
        await user.paste(LOG)
        await user.press(*keys)
        assert user.state.chat.composer.draft.text == text


async def test_a_chip_unfolds_on_a_click_and_is_copied_as_its_text(launch, clipboard):
    async with launch() as user:
        await user.paste(LOG)
        await user.press("shift+left", "ctrl+c")
        await user.until(lambda: clipboard.content == LOG)
        await user.click("40 lines")
        assert user.draft == LOG


@pytest.mark.parametrize(
    "spans", ["[{ start = 2, end = 99 }]", "[{ start = 3, end = 1 }]", "[{ start = -1, end = 2 }]"]
)
def test_spans_that_an_edit_has_spoilt_fold_nothing(tmp_path, spans):
    (tmp_path / "a.toml").write_text(
        f'[[messages]]\nrole = "user"\ntext = "abcd"\npasted = {spans}'
    )
    (message,) = SessionFile(tmp_path / "a.toml").read().branch()
    assert (message.text, message.pasted) == ("abcd", ())


@pytest.mark.parametrize("key", ["ctrl+x", "ctrl+c"])
async def test_clearing_takes_text_and_attachments_and_is_undone(launch, tmp_path, key):
    async with launch(model="seeing") as user:
        await user.paste(str(circle(tmp_path / "red.png", "red")))
        await user.until(lambda: user.attached)
        await user.paste("One\nTwo")
        await user.sees("^X clear")
        await user.press(key)
        assert (user.draft, user.attached) == ("", [])
        await user.press("x", "ctrl+z", "ctrl+z")
        assert (user.draft, user.attached) == ("One\nTwo", ["red.png"])


async def test_keys_wait_for_a_slow_clipboard(launch, monkeypatch):
    monkeypatch.setattr(system_clipboard, "clipboard_content", lambda: time.sleep(0.2) or "slow")
    async with launch() as user:
        await user.press("ctrl+v", "!")
        assert user.draft == "slow!"
