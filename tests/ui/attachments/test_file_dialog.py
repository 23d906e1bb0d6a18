import os
from pathlib import Path

import pytest

from tests.support.samples import circle, write_files


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("a.txt", "b.txt", ".secret", "inner/deep.txt"):
        (tmp_path / name).write_text(f"Text of {name}")
    circle(tmp_path / "red.png", "red")


async def test_typing_filters_and_the_highlighted_file_is_previewed(launch):
    async with launch(model="seeing") as user:
        await user.press("ctrl+o")
        await user.sees("❯ inner/")
        await user.press("down")
        await user.sees("Text of a.txt")
        await user.type("RED")
        await user.sees("❯ red.png", "256×256", "▀")
        assert "b.txt" not in user.screen
        await user.press("enter")
        await user.until(lambda: user.attached == ["red.png"])


async def test_files_are_marked_across_folders_and_the_last_folder_is_remembered(launch):
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("a.txt")
        await user.press("down", "tab", "tab", "up", "tab")
        await user.sees("✓ a.txt", "1 marked")
        await user.click("inner/")
        await user.click("❯ inner/")
        await user.sees("❯ deep.txt")
        await user.press("tab", "enter")
        await user.until(lambda: user.attached == ["a.txt", "inner/deep.txt"])
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("❯ deep.txt")


async def test_enter_takes_the_marked_files_even_if_the_filter_matches_nothing(launch):
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("a.txt")
        await user.press("down", "tab")
        await user.enter("nothing")
        await user.until(lambda: user.attached == ["a.txt"])


async def test_hidden_files_are_shown_when_asked_for(launch):
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("a.txt")
        assert ".secret" not in user.screen
        await user.press("ctrl+t")
        await user.sees(".secret")


@pytest.mark.parametrize("form", ["inner/deep.txt", "{}/inner/deep.txt", "'{}/inner/deep.txt' "])
async def test_a_typed_path_is_taken(launch, tmp_path, form):
    async with launch() as user:
        await user.press("ctrl+o")
        await user.paste(form.format(tmp_path))
        await user.press("enter")
        await user.until(lambda: user.attached == ["inner/deep.txt"])


@pytest.mark.parametrize("command", ["", "/attach "])
async def test_several_bare_names_can_be_typed(launch, tmp_path, command):
    (tmp_path / "my notes.txt").write_text("Notes")
    async with launch() as user:
        await user.press(*["ctrl+o"] * (not command))
        await user.enter(f"{command}a.txt 'my notes.txt' inner/deep.txt")
        await user.until(lambda: user.attached == ["a.txt", "my notes.txt", "inner/deep.txt"])


async def test_an_unreadable_folder_says_why_and_can_be_left(launch, monkeypatch, tmp_path):
    def scandir(path, real=os.scandir):
        if path == tmp_path / "inner":
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("❯ inner/")
        await user.press("enter")
        await user.sees("Permission denied")
        await user.press("enter", "tab", "backspace")
        await user.sees("a.txt")


async def test_a_folder_of_20000_is_scrolled_and_filtered(launch, tmp_path):
    for number in range(20_000):
        os.link(tmp_path / "a.txt", tmp_path / "inner" / f"{number:05}.txt")
    async with launch() as user:
        await user.press("ctrl+o")
        await user.type("inner/")
        await user.sees("❯ 00000.txt")
        await user.press("pagedown", "pagedown")
        await user.loses_sight_of("00000.txt")
        await user.enter("19999")
        await user.until(lambda: user.attached == ["inner/19999.txt"])


@pytest.mark.parametrize(
    ("keys", "folder"),
    [
        ((), "inner/"),
        (("enter",), "inner/"),
        (tuple("inner/"), "inner/"),
        (("enter", "down", "up"), "inner/sub/"),
    ],
)
async def test_the_folder_just_opened_is_attached_and_not_its_first(launch, tmp_path, keys, folder):
    write_files(tmp_path, {"inner/sub/deeper.txt": "Text"})
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("❯ inner/")
        await user.press(*keys)
        await user.sees("❯ sub/" if keys else "❯ inner/", f"^O attach {Path(folder).name}/")
        await user.press("ctrl+o")
        await user.until(lambda: user.attached == [folder])
