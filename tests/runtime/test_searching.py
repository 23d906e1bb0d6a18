"""Search by meaning, the embedding behind it, and the waits that `auto` allows."""

import asyncio
from pathlib import Path

import pytest

from termchat.core import protocol as p
from termchat.core.errors import TermchatError
from termchat.runtime import questions
from termchat.runtime.documents import refreshing
from termchat.runtime.events import ApprovalAnswer
from termchat.runtime.search import searcher
from termchat.runtime.settings import Overlay
from tests.runtime.test_reading import FILLER, Chatting, log, modes
from tests.support import office
from tests.support.samples import pdf, write_files
from tests.support.settling import settle, until
from tests.support.tiny import tiny_bert
from tests.support.traces import MARKER, traces

NOTES = {f"{n}.md": f"Entry {n}: " + f"weather{n} outlook{n} " * 20 for n in range(60)}
CAR = "The automobile goes to the garage in May."


@pytest.fixture(autouse=True)
def notes(tmp_path, monkeypatch):
    write_files(tmp_path / "work" / "notes", NOTES | {"z.md": CAR})
    monkeypatch.chdir(tmp_path / "work")
    return Path("notes")


@pytest.fixture
def embedding(folders, tmp_path):
    """Starts chats whose engine knows that a vehicle is an automobile."""
    folders.config_file.parent.mkdir(parents=True, exist_ok=True)
    folders.config_file.write_text(f"embedder = '{tiny_bert(tmp_path / 'bert.gguf')}'")

    def start(*arguments, **options):
        chat = Chatting(*arguments, **options)
        chat.engine.meanings = {"vehicle": "automobile", "serviced": "garage"}
        return chat

    return start


def embedded(chat):
    return [text for each in chat.engine.of(p.Embed) if each.background for text in each.inputs]


def sources(turn):
    return [passage.name for reading in turn.reply.readings for passage in reading.sources]


def slow(chat, tokens_per_s=5):
    chat.session.model.speed._prefill = chat.session.model.speed._decode = tokens_per_s
    chat.engine.context = 4096
    return chat


async def test_a_note_is_found_by_other_words_and_few_passages_are_sent(embedding, notes):
    chat = embedding()
    assert sources(await chat.ask_about("Vehicle serviced?", notes))[:1] == ["notes/z.md"]
    assert chat.prompts[-1].count("```") == 4 and not chat.notices


async def test_without_an_embedder_the_search_goes_by_words_and_says_how_to_get_one(notes):
    assert sources(await (chat := Chatting()).ask_about("Which garage?", notes)) == ["notes/z.md"]
    assert "termchat pull --embedder" in chat.notices[-1]


async def test_only_an_edited_passage_is_embedded_again_also_after_a_restart(embedding, notes):
    await (chat := embedding()).ask_about("Vehicle serviced?", notes)
    assert len(embedded(chat)) == len(NOTES) + 1
    (notes / "z.md").write_text(edited := CAR.replace("May", "June"))
    await (resumed := embedding(chat.session.saver.path)).ask_about("Vehicle serviced?")
    assert [edited in text for text in embedded(resumed)] == [True]


async def test_a_resumed_search_loads_its_embedder_while_the_files_are_checked(
    embedding, notes, monkeypatch
):
    await (chat := embedding()).ask_about("Vehicle serviced?", notes)
    resumed, asked_by_then = embedding(chat.session.saver.path), []
    await resumed.session.model.load()
    monkeypatch.setattr(
        refreshing, "newer_version", lambda *_: asked_by_then.extend(resumed.engine.of(p.Embed))
    )
    assert sources(await resumed.ask_about("Vehicle serviced?"))[:1] == ["notes/z.md"]
    assert [each.inputs for each in asked_by_then] == [()]


async def test_a_question_uses_what_is_embedded_and_says_so_while_the_rest_goes_on(
    embedding, notes, monkeypatch
):
    monkeypatch.setattr(searcher, "BRIEF_WAIT_S", 0.3)
    monkeypatch.setattr(searcher, "LONGEST_WAIT_S", 0.3)
    chat = embedding(interactive=True)
    chat.engine.hold_embeddings = True
    turn = chat.session.send(await questions.compose(chat.session, "Which garage?", [notes]))
    await until(lambda: embedded(chat))
    assert CAR in embedded(chat)[0]
    chat.engine.release_embedding()
    await turn.task
    assert sources(turn)[0] == "notes/z.md"
    assert chat.notices == [
        "Only 13% was searched by meaning, and the rest by words. Indexing goes on."
    ]
    assert chat.session.documents.indexing.fraction == pytest.approx(8 / 61)
    chat.session.documents.stop_indexing()
    await settle(chat.runtime)
    assert not chat.session.documents.indexing
    await (resumed := embedding(chat.session.saver.path)).ask_about("And the vehicle?")
    assert len(embedded(resumed)) == 61 - 8


async def test_an_embedder_that_fails_leaves_the_search_by_words(embedding, notes):
    chat = embedding()
    failure = TermchatError("remote", "The server is down.")
    chat.engine._embed = lambda command: chat.engine.post(p.RequestFailed(command.id, failure))
    assert sources(await chat.ask_about("Which garage?", notes)) == ["notes/z.md"]
    assert chat.notices[-1].startswith("The server is down. The search goes by words")


async def test_a_damaged_index_costs_no_answer(notes, folders):
    await (chat := Chatting()).ask_about("Which garage?", notes)
    (index := folders.cache / "index.sqlite").write_bytes(index.read_bytes()[:9000])
    assert sources(await Chatting(chat.session.saver.path).ask_about("Garage?")) == ["notes/z.md"]


async def test_an_unsaved_chat_leaves_no_words_and_no_vectors(embedding, notes, folders):
    (notes / "z.md").write_text(MARKER)
    await (chat := embedding(keep=False)).ask_about(f"{MARKER}?", notes)
    await chat.runtime.close()
    assert embedded(chat) and traces(Path.home()) == []
    assert not (folders.cache / "index.sqlite").exists()


async def test_closing_a_chat_frees_the_embedder_unless_another_uses_it(
    embedding, notes, monkeypatch
):
    monkeypatch.setattr(searcher, "EMBEDDER_STAYS_S", 0)
    await (chat := embedding()).ask_about("Vehicle serviced?", notes)
    other = searcher.Searcher(chat.runtime, chat.heard.append)
    await other.embedder()
    chat.session.documents.close()
    await settle(chat.runtime)
    assert not chat.engine.of(p.Unload)
    await other.close()
    await until(lambda: chat.engine.of(p.Unload))
    assert [each.model.path.name for each in chat.engine.of(p.Unload)] == ["bert.gguf"]


async def test_the_embedder_stays_for_a_while_after_the_latest_chat(embedding, monkeypatch):
    runtime = (chat := embedding()).runtime
    for stays_s in (0.2, 600):
        monkeypatch.setattr(searcher, "EMBEDDER_STAYS_S", stays_s)
        user = searcher.Searcher(runtime, chat.heard.append)
        await (await user.embedder()).embed(["word"], query=True)
        await user.close()
    await asyncio.sleep(0.4)
    assert not chat.engine.of(p.Unload)


@pytest.mark.parametrize(("speed", "mode"), [(500, "whole"), (5, "passages")])
async def test_what_fits_goes_whole_only_if_that_is_quick(speed, mode):
    turn = await slow(Chatting(), speed).ask("Who painted the lamp?", log(130))
    assert modes(turn) == {"log.txt": mode}


async def test_a_request_for_the_whole_gets_an_earlier_document_whole_after_its_wait_is_told():
    chat = slow(Chatting())
    await chat.ask("Who painted the lamp?", log(130))
    slow(chat)
    assert modes(await chat.ask("Summarise it")) == {"log.txt": "whole"}
    assert any(each.startswith("Reading all of log.txt takes about 8 min") for each in chat.notices)
    resumed = slow(Chatting(chat.session.saver.path))
    assert not (await resumed.ask("Who mended the bell?")).reply.readings
    assert resumed.prompts[0].startswith(chat.prompts[-1])


@pytest.mark.parametrize(("lines", "way"), [(130, "whole"), (600, "parts")])
@pytest.mark.parametrize("choice", ["all", "search"])
async def test_the_app_shows_a_long_wait_before_any_of_it(lines, way, choice):
    chat = slow(Chatting(interactive=True))
    turn = chat.start("Summarise this.", log(lines))
    await until(lambda: chat.session.approval)
    assert " min." in chat.session.approval.note and not chat.prompts
    chat.session.approval.respond(ApprovalAnswer(choice))
    await turn.task
    assert modes(turn) == {"log.txt": way if choice == "all" else "passages"}
    assert FILLER in chat.prompts[0]


async def test_showing_the_prompt_never_starts_reading_in_parts():
    chat = Chatting()
    question = await questions.compose(chat.session, "Summarise this.", [log()])
    await questions.render(chat.session, question, lambda _: None)
    assert not chat.prompts
    assert (
        "parts would stand here"
        in chat.engine.commands[-1].prompt.messages[-1].readings[0].passages[0].text
    )


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("boiler", "notes/a.docx:1: The boiler is serviced in June."),
        ("second page", "notes/b.pdf:3: On the second page"),
        ("which vehicle", f"notes/z.md, line 1:\n{CAR}"),
    ],
)
async def test_the_models_search_reads_documents_and_goes_by_meaning(embedding, notes, text, found):
    files = {
        "a.docx": office.illustrated("The boiler is serviced in June."),
        "b.pdf": pdf("One", "On the second page"),
    }
    write_files(notes, files)
    chat = embedding()
    chat.session.settings.overlay = Overlay(tools=("files",), allow=("files",))
    chat.engine.calls.append([("files.search", {"text": text})])
    turn = await chat.ask("Look it up.")
    results = [message.text for message in turn.output.messages if message.role == "tool"]
    assert results[-1].endswith(found)


async def test_the_models_search_by_meaning_passes_over_private_files(embedding):
    write_files(Path(), {".gitignore": "local.yaml", "sub/.git": "gitdir: x", "sub/a.md": CAR})
    write_files(Path("sub"), {"local.yaml": "database password: hunter2"})
    chat = embedding()
    chat.session.settings.overlay = Overlay(tools=("files",), allow=("files",))
    searches = [{"text": "password database", "path": path} for path in ("sub", ".")]
    chat.engine.calls.append([("files.search", each) for each in searches])
    await chat.ask("Look it up.")
    assert embedded(chat) and "hunter2" not in "".join([*embedded(chat), *chat.prompts])
