"""Nothing private leaves in an export, or lingers in the home folder.

To cover something new that is stored, add a use that gets the marker into it to `USES`.
"""

import json
import subprocess
from pathlib import Path

import pytest

from termchat.core.errors import TermchatError
from termchat.core.message import DocumentPart
from termchat.store.library.library import SessionLibrary
from termchat.store.sessions import drafts
from termchat.store.state import StateFile
from termchat.system.cache import Cache
from tests.runtime.test_querying import chatting
from tests.support.samples import circle, pdf
from tests.support.settling import settle, until
from tests.support.terminal import TERMCHAT
from tests.support.tiny import tiny_model
from tests.support.traces import MARKER, traces
from tests.ui.tools.test_tools import ask_to_write, pause, turn_on_files

LONG_TEXT = "".join(f"Line {n} is about the {MARKER} ferry.\n\n" for n in range(600))
ROWS = f"{MARKER},1\nOslo,20\n".encode() * 20


async def attach(user, typed):
    before = len(user.attached)
    await user.enter(f"/attach {typed}")
    await user.until(lambda: len(user.attached) > before)


async def commands(user):
    await user.enter(f"/system An early {MARKER} rule")
    await user.ask("Hello")
    for line in (f"/rename First {MARKER}", f"/system A {MARKER} rule", "/system None", "/title T"):
        await user.enter(line)


async def a_deleted_message(user):
    Path("a.txt").write_text(MARKER)
    await user.ask("Hello")
    await attach(user, "a.txt")
    await user.ask(f"About {MARKER}", "B")
    await user.press("shift+tab", "up", "d")
    await user.until(lambda: user.texts == ["Hello", "A"])


async def a_long_document(user):
    Path("long.txt").write_text(LONG_TEXT)
    await attach(user, "long.txt")
    await user.ask("When does the ferry go?")


async def a_folder(user):
    Path("notes").mkdir()
    Path("notes/long.txt").write_text(LONG_TEXT)
    await attach(user, "notes")
    await user.ask("When does the ferry go?")


async def an_edited_folder(user):
    await a_folder(user)
    Path("notes/long.txt").write_text(f"{LONG_TEXT} And {MARKER} again.")
    await user.ask("And the ferry now?")
    assert user.state.chat.conversation.branch()[-1].refreshed


async def a_table(user):
    Path("s.csv").write_bytes(b"Place,N\n" + ROWS)
    await attach(user, "s.csv")
    user.engine.replies.append("SELECT sum(n) FROM s;")
    await user.ask("How many?")
    assert traces(user.state.workspace.folders.cache)


async def a_change_by_a_tool(user):
    Path("note.txt").write_text(MARKER)
    await turn_on_files(user)
    user.engine.calls.append([("files.read", {"path": "note.txt"})])
    await ask_to_write(user)
    await pause(user)
    await user.press("enter")
    await user.sees("1 file changed")
    assert traces(user.state.workspace.folders.changes)


async def a_draft(user):
    Path("a.txt").write_text(MARKER)
    await user.ask("Hello")
    await attach(user, "a.txt")
    await user.type(MARKER)


async def damaged_files(user):
    await commands(user)
    await user.type(MARKER)
    folders = user.state.workspace.folders
    await user.until(
        lambda: traces(folders.sessions / drafts.BESIDE_SESSIONS) and traces(folders.state)
    )
    for file in (
        *(folders.sessions / drafts.BESIDE_SESSIONS).glob("*.toml"),
        folders.state / "state.json",
    ):
        file.with_suffix(".damaged-1").write_bytes(file.read_bytes()[:-1])


USES = [
    commands,
    a_deleted_message,
    a_long_document,
    a_folder,
    an_edited_folder,
    a_table,
    a_change_by_a_tool,
    a_draft,
    damaged_files,
]


@pytest.mark.parametrize("use", USES)
async def test_a_purged_conversation_leaves_nothing(launch, folders, use):
    async with launch() as user:
        await user.ask("Another chat")
        await user.press("ctrl+n")
        await use(user)
        path = user.state.chat.saver.path
    assert traces(Path.home())
    SessionLibrary(folders, Cache(None)).purge(path)  # as a run with --no-cache would
    assert traces(Path.home()) == []
    assert StateFile(folders.state).read().prompts == ["Another chat"]


async def test_a_conversation_that_was_never_begun_leaves_nothing(launch):
    Path("long.txt").write_text(LONG_TEXT)
    async with launch() as user:
        await user.enter(f"/system A {MARKER} rule")
        await user.press("up")
        assert MARKER in user.draft
        await user.press("ctrl+x")
        await attach(user, "long.txt")
        await user.until(lambda: user.state.status.forecasts)
        await user.press("ctrl+x")
    assert traces(Path.home()) == []


async def test_an_unsaved_question_about_a_table_leaves_nothing():
    chat = chatting("SELECT sum(revenue) FROM sales", keep=False)
    turn = await chat.ask("Total?", DocumentPart("sales.csv", b"Place,Revenue\n" + ROWS))
    await chat.runtime.close()
    assert turn.reply.readings[0].mode == "query" and traces(Path.home()) == []


async def test_a_first_question_that_is_taken_back_leaves_nothing():
    chat = chatting()
    chat.engine.hold_replies = True
    chat.engine.replies.append(f"A note on {MARKER}")
    turn = chat.start("Summarise this.", DocumentPart("a.txt", LONG_TEXT.encode()), read="parts")
    await until(lambda: chat.engine.replying)
    chat.engine.finish()
    await until(lambda: len(chat.prompts) == 2)
    assert traces(chat.runtime.workspace.folders.cache)
    turn.stop()
    await settle(chat.runtime)
    await chat.runtime.close()
    assert traces(Path.home()) == []


async def test_a_question_whose_second_file_is_missing_leaves_nothing(tmp_path):
    (first := tmp_path / "a.txt").write_text(MARKER)
    chat = chatting()
    with pytest.raises(TermchatError):
        await chat.ask_about("Well?", first, tmp_path / "absent.txt")
    await chat.runtime.close()
    assert traces(Path.home()) == []


async def test_a_conversation_under_any_name_keeps_its_attachments(launch, folders):
    Path("a.txt").write_text(MARKER)
    async with launch() as user:
        await user.enter(f"/save-as {folders.sessions}/mine.txt")
        await user.until(lambda: user.state.chat.saver.path)
        await attach(user, "a.txt")
        await user.ask("Q")
    assert traces(folders.sessions / "attachments")


@pytest.mark.parametrize("flags", [("-a", "long.txt"), ("--read", "passages")])
def test_an_unsaved_run_leaves_nothing(folders, tmp_path, flags):
    (tmp_path / "long.txt").write_text(LONG_TEXT)
    command = [TERMCHAT, "run", "-m", tiny_model(tmp_path / "tiny.gguf"), "--threads", "1"]
    command += ["--max-tokens", "4", "--temperature", "0", *flags, f"The {MARKER} ferry?"]
    piped = b"" if "-a" in flags else LONG_TEXT.encode()
    subprocess.run(command, input=piped, cwd=tmp_path, check=True, capture_output=True)
    assert traces(Path.home()) == []
    assert {path.suffix for path in folders.cache.glob("entries/*")} <= {".models"}


async def test_an_export_holds_the_sources_and_images_but_documents_only_on_request(launch):
    Path("notes").mkdir()
    for number in range(60):
        Path(f"notes/{number}.md").write_text(f"Thought {number}: " + "buy oats. " * 40)
    Path("notes/car.md").write_text("The car is due for service in May.")
    Path("notes/wifi.md").write_text(f"Password: {MARKER}")
    async with launch(model="seeing") as user:
        await user.enter(f"/system A {MARKER} rule")
        await user.ask(f"Hello {MARKER}")
        await user.enter("/rename Car")
        await user.press("shift+tab", "up", "e", "ctrl+x")
        await attach(user, "notes")
        await attach(user, circle(Path("red.png"), "red"))
        await user.ask("When is the car due for service?", "B")
        for ending in ("md", "json", "html"):
            for folder, flag in ((f"shown-{ending}", ""), (f"full-{ending}", " --full")):
                await user.enter(f"/export {folder}/car.{ending}{flag}")
                await user.until(Path(f"{folder}/car.{ending}").exists)
            shown = Path(f"shown-{ending}/car.{ending}").read_text()
            assert traces(Path(f"shown-{ending}")) == [] and traces(Path(f"full-{ending}"))
            assert all(each in shown for each in ("service in May", "notes/car.md", "red.png"))
    assert [path.name for path in Path("shown-md/car_files").iterdir()] == ["red.png"]
    assert MARKER in Path("full-md/car_files/notes.txt").read_text()
    assert len(json.loads(Path("full-json/car.json").read_text())["messages"]) == 4


async def test_a_range_exports_only_its_part_even_in_full(launch):
    Path("a.pdf").write_bytes(pdf(MARKER, "Second page"))
    Path("b.txt").write_text(f"{MARKER}\nSecond line")
    async with launch() as user:
        await attach(user, "a.pdf:2")
        await attach(user, "b.txt:2")
        await user.ask("Q")
        for name in ("out/a.md", "out/b.json", "out/c.html"):
            await user.enter(f"/export --full {name}")
            await user.until(Path(name).exists)
    copies = "".join(path.read_text() for path in Path("out/a_files").iterdir())
    assert "Second page" in copies and "Second line" in copies and traces(Path("out")) == []
