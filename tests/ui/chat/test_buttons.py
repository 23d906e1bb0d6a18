import stat

import pytest
from textual.events import MouseMove

from termchat.core.errors import TermchatError
from termchat.ui.chat.state.code_files import code_path, save_code, suggested_name
from termchat.ui.markdown.blocks import CodeBlock, code_blocks

BUTTONS = "copy  retry  edit  inspect"
BLOCK = CodeBlock("sh", "ls", "")


async def test_the_latest_reply_has_buttons_that_act_on_it(launch, clipboard):
    async with launch() as user:
        await user.ask("One", "Early")
        await user.ask("Two", "Late")
        assert user.screen.count(BUTTONS) == 1
        assert user.at(BUTTONS)[1] == user.at("Late")[1] + 1
        await user.click(BUTTONS)
        await user.until(lambda: clipboard.content == "Late")
        user.engine.replies.append("Again")
        await user.click("retry  edit")
        await user.sees("Again", "‹ 2/2 ›", BUTTONS)
        await user.click("edit  inspect")
        await user.until(lambda: user.draft == "Again")
        await user.press("escape")
        await user.click("  inspect", 2)
        await user.sees("token 1 of 1")


async def test_buttons_follow_the_cursor_and_the_mouse_and_move_nothing(launch, clipboard):
    async with launch() as user:
        await user.ask("One", "Early")
        await user.ask("Two", "Late")
        late = user.at("Late")
        await user.press("shift+tab", "up")
        await user.until(lambda: user.screen.count("copy  retry  edit") == 2)
        assert user.at("copy  retry  edit")[1] == user.at("Two")[1] - 1
        await user.press("escape")
        await user.mouse(MouseMove, *user.at("Early"))
        await user.until(lambda: user.screen.count(BUTTONS) == 2)
        assert user.at("Late") == late
        await user.click(BUTTONS)
        await user.until(lambda: clipboard.content == "Early")


async def test_a_code_block_is_copied_as_written_by_its_own_button(launch, clipboard):
    async with launch() as user:
        await user.ask("Q", "```py\nfirst()\n```\n- Then:\n  ```make\n  a:\n  \tb\n  ```")
        await user.click("  make", user.at("copy  save")[0] - user.at("  make")[0])
        await user.until(lambda: clipboard.content == "a:\n\tb")


async def test_a_code_block_is_saved_and_a_file_is_replaced_only_when_confirmed(launch, tmp_path):
    file = tmp_path / "app.py"
    async with launch() as user:
        await user.ask("Q", "Put this in `app.py`:\n```python\nfirst()\n```")
        await user.click("  save", 2)
        await user.sees("Save the code as")
        await user.press("enter")
        await user.until(file.exists)
        await user.ask("Q", "```python\nsecond()\n```")
        await user.enter("/save-code app.py")
        await user.sees("Replace the file?")
        await user.press("escape")
        assert file.read_text() == "first()\n"
        await user.enter("/save-code app.py")
        await user.sees("Replace the file?")
        await user.press("enter")
        await user.until(lambda: file.read_text() == "second()\n")


async def test_one_key_shows_a_reply_as_its_source(launch):
    async with launch() as user:
        await user.ask("Q", "# A **bold** claim")
        await user.press("shift+tab", "s")
        await user.sees("# A **bold** claim")
        await user.click("source ×")
        await user.sees("A bold claim")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("```python\nx", "snippet.py"),
        ("```\nx", "snippet.txt"),
        ("```dockerfile\nx", "Dockerfile"),
        ("```python:src/app.py\nx", "app.py"),
        ('```js title="main.js"\nx', "main.js"),
        ("**tool.rs**\n\n```rust\nx", "tool.rs"),
        ("Save it as hello.c.\n```c\nx", "hello.c"),
        ("```python\n# util.py\nx", "util.py"),
        ("Run main.py like so:\n```sh\nx", "snippet.sh"),
        ("```sh ../../.bashrc\nx", "snippet.sh"),
    ],
)
def test_the_suggested_name_suits_the_language_and_is_never_a_path(text, name):
    assert suggested_name(code_blocks(text)[0]) == name


def test_a_replaced_script_stays_executable(tmp_path):
    script = tmp_path / "new folder" / "run.sh"
    assert save_code(BLOCK._replace(code="old"), script)
    script.chmod(0o750)
    assert not save_code(BLOCK, script)
    assert save_code(BLOCK, script, replace=True)
    assert (script.read_text(), stat.S_IMODE(script.stat().st_mode)) == ("ls\n", 0o750)


@pytest.mark.parametrize("typed", [" ", ".", "file/below", "x" * 300, "a\0b"])
def test_a_name_that_cannot_be_used_is_explained(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(TermchatError, match="name"):
        save_code(BLOCK, code_path(typed), replace=True)
