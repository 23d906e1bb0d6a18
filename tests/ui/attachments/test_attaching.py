import threading
from pathlib import Path

import pytest

from termchat.core.protocol import Generate
from termchat.media import file_texts
from termchat.media.layout import lay_out
from tests.support import samples
from tests.support.office import illustrated
from tests.support.samples import disc, encoded, write_files
from tests.support.site import serving_site


@pytest.fixture(autouse=True)
def project(tmp_path):
    files = [
        "src/util.py",
        "src/user.py",
        "src/.env",
        "tests/util.py",
        "out/util.o",
        "my notes.txt",
    ]
    write_files(tmp_path, {name: f"Text of {name}\nSecond line\n" for name in files})
    write_files(tmp_path, {".gitignore": "out/"})


def labels(user):
    return [each.label for each in user.state.chat.composer.draft.documents]


async def test_a_mention_finds_a_file_by_a_few_letters_and_leaves_its_path(launch):
    async with launch() as user:
        await user.type("Explain @utl")
        await user.sees("❯ src/util.py", "tests/util.py")
        assert "util.o" not in user.screen
        await user.press("down", "enter")
        await user.until(lambda: user.attached == ["tests/util.py"])
        assert user.draft == "Explain tests/util.py " and not user.texts
        assert "src/util.py" not in user.screen


@pytest.mark.parametrize(
    ("typed", "label"),
    [("@mynot:2", "my notes.txt, line 2"), ("@src", "src/"), ("@*/util.py", "*/util.py")],
)
async def test_a_mention_typed_ahead_may_be_a_range_a_folder_or_a_glob(launch, typed, label):
    async with launch() as user:
        await user.enter(typed)
        await user.until(lambda: labels(user) == [label])


async def test_an_address_a_stranger_or_a_dismissed_mention_is_sent_as_text(launch):
    async with launch() as user:
        await user.ask("me@util", "A")
        await user.ask("Ask @zoe", "B")
        await user.type("Ask @user")
        await user.sees("❯ src/user.py")
        await user.press("escape")
        await user.ask("", "C")
        assert user.texts[::2] == ["me@util", "Ask @zoe", "Ask @user"] and not user.attached


async def test_tab_completes_paths_after_attach_as_a_shell_does(launch):
    async with launch() as user:
        await user.type("/attach s")
        for wanted in ("src/", "src/u", "src/user.py"):
            await user.press("tab")
            assert user.draft == f"/attach {wanted}"
        await user.type(" my")
        await user.press("tab")
        assert user.draft == r"/attach src/user.py my\ notes.txt"
        await user.press("enter")
        await user.until(lambda: user.attached == ["src/user.py", "my notes.txt"])


async def test_a_dropped_folder_is_one_item_that_shows_its_text_and_what_was_left_out(
    launch, tmp_path
):
    async with launch() as user:
        await user.paste(f"'{tmp_path / 'src'}' ")
        await user.sees("2 files 1 left out", "Left out: src/.env (hidden).")
        user.app.clear_notifications()
        await user.press("tab", "v")
        await user.sees("src/ · 2 files", "── src/util.py ──", "Text of src/user.py")
        await user.press("l")
        await user.sees("── hidden ──", "src/.env")
        await user.press("escape")
        await user.ask("What is this?")
        await user.click("≡ src/")
        await user.sees("── src/util.py ──")


@pytest.mark.parametrize(
    ("typed", "key", "label"),
    [
        ("user", "enter", "src/user.py"),
        ("user:2", "enter", "src/user.py, line 2"),
        ("**/util.py", "enter", "**/util.py"),
        ("tests", "ctrl+o", "tests/"),
    ],
)
async def test_the_dialog_looks_into_subfolders_and_takes_folders(launch, typed, key, label):
    async with launch() as user:
        await user.press("ctrl+o")
        await user.sees("my notes.txt")
        await user.type(typed)
        await user.press(key)
        await user.until(lambda: labels(user) == [label])


async def test_a_web_page_is_switched_to_its_text_and_sent_so(launch, tmp_path):
    write_files(tmp_path, {"a.html": "<html><script>track()</script><p>Open at nine.</p></html>"})
    async with launch() as user:
        await user.enter("/attach a.html")
        await user.sees("goes in as HTML source")
        await user.press("tab", "v")
        await user.sees("track()", "t send as readable text")
        await user.press("t")
        await user.sees("a.html · readable text", "Open at nine.")
        await user.press("escape")
        await user.ask("When?")
        question = user.engine.of(Generate)[-1].prompt.messages[0]
        assert lay_out(question) == ["a.html:\n```\nOpen at nine.\n```\n\nWhen?"]


async def test_a_long_document_is_paged_and_stays_text(launch, tmp_path):
    pages = ["\n".join(f"[b]row {page}.{row}" for row in range(30)) for page in (1, 2, 3)]
    write_files(tmp_path, {"a.pdf": samples.pdf(*pages)})
    async with launch() as user:
        await user.enter("/attach a.pdf:2-3")
        await user.sees("pages 2-3")
        await user.ask("Go")
        await user.press("shift+tab", "up", "v")
        await user.sees("── p. 2 ──", "[b]row 2.0")
        await user.press("right")
        await user.sees("── p. 3 ──")
        await user.press("end", "down")
        await user.sees("row 3.29", "100%")
        await user.press("left", "left")
        await user.sees("row 2.0")


async def test_a_slow_folder_shows_its_progress_takes_typing_and_can_be_stopped(
    launch, monkeypatch
):
    go_on, read = threading.Event(), file_texts._read

    def slowly(path, extractor, report):
        while path.name == "util.py" and not go_on.wait(0.01):
            report(0)
        return read(path, extractor, report)

    monkeypatch.setattr(file_texts, "_read", slowly)
    async with launch() as user:
        await user.enter("/attach src")
        await user.sees("attaching src ███░░░ 50%")
        await user.type("Meanwhile")
        await user.press("escape")
        await user.sees("Stopped. src was not attached.", "❯ Meanwhile")
        assert not user.attached


@pytest.mark.parametrize(("names", "sent"), [(["src"], True), (["src", "gone.txt"], False)])
async def test_sending_waits_for_files_that_are_loading_but_leaves_none_behind(launch, names, sent):
    async with launch() as user:
        await user.type("Explain")
        user.state.chat.attacher.start([Path(name) for name in names])
        assert await user.state.send() is sent
        await user.until(lambda: user.texts if sent else user.attached == ["src/"])
        asked = user.state.chat.conversation.branch()[:1]
        assert [file.name for each in asked for file in each.attachments] == ["src/"] * sent


@pytest.mark.parametrize("way", ["alt+v", "/paste"])
async def test_an_image_can_be_pasted_where_the_terminal_keeps_ctrl_v(launch, clipboard, way):
    async with launch(model="seeing") as user:
        clipboard.content = encoded(disc("red"))
        await (user.enter(way) if way.startswith("/") else user.press(way))
        await user.until(lambda: user.attached == ["pasted image.png"])


async def test_an_address_in_the_draft_is_fetched_only_at_its_key(launch):
    with serving_site() as site:
        async with launch() as user:
            await user.paste(f"Sum up {site.add('/pier', b'<p>Opens at nine')}.")
            await user.sees("F4 attach the page")
            assert not site.asked
            await user.press("f4")
            await user.until(lambda: user.attached == [f"{site.host}/pier"])
            await user.loses_sight_of("F4")
            await user.press("ctrl+x")
            await user.enter(f"/attach {site.add('/fees', b'<p>Five')}")
            await user.until(lambda: user.attached == [f"{site.host}/fees"])
    assert site.asked == ["/pier", "/fees"]


async def test_a_text_model_is_told_of_pictures_and_offered_another_for_a_scan(launch, tmp_path):
    files = {
        "a.docx": illustrated("See", disc("red")),
        "scan.pdf": samples.scanned_pdf(disc("red")),
    }
    write_files(tmp_path, files)
    async with launch() as user:
        await user.enter("/attach a.docx")
        await user.reads("a.docx: picture 1 (this model reads text only)")
        await user.sees("1 picture")
        await user.enter("/attach scan.pdf")
        await user.reads("cannot see scan-page-1.jpg")
        assert user.in_dialog
