"""Folders that are searched and kept current, on the screen."""

from pathlib import Path

from termchat.core.conversation import Persona
from termchat.models.catalog.starters import EMBEDDER
from termchat.store.settings.personas import PersonaLibrary
from tests.support.samples import pdf, write_files
from tests.support.tiny import tiny_bert

NOTES = {f"note-on-subject-{n}.md": f"Entry {n} has some rain. " * 9 for n in range(60)}


async def attach_notes(user):
    write_files(Path("notes"), NOTES | {"rent.md": "The rent is 900."})
    await user.enter("/attach notes")
    await user.sees("auto: passages")


async def test_the_first_searched_attachment_offers_the_embedder_with_one_key(launch):
    async with launch() as user:
        asked = []
        user.state.toggle_download = asked.append
        await attach_notes(user)
        await user.reads("F5 downloads a model that searches by meaning (223 MB)")
        assert not asked
        await user.press("f5")
        assert asked == [EMBEDDER.reference]


async def test_a_search_by_words_is_pointed_out_again_only_when_it_finds_nothing(launch):
    async with launch() as user:
        await attach_notes(user)
        user.app.clear_notifications()
        await user.ask("Rent?")
        await user.sees("[1] rent.md")
        assert "words alone" not in user.screen
        await user.press("ctrl+n")
        await attach_notes(user)
        await user.ask("Zeppelins?")
        await user.sees("words alone")


async def test_two_sources_from_one_file_are_told_apart_by_their_places(launch):
    Path("notes").mkdir()
    Path("notes/trip.pdf").write_bytes(pdf("The flight out is early.", "The flight home is late."))
    async with launch(size=(100, 24)) as user:
        await attach_notes(user)
        await user.ask("Flight?")
        await user.sees("trip.pdf p. 1", "trip.pdf p. 2")


async def test_indexing_begins_with_the_draft_shows_its_progress_and_stops(launch, folders):
    (folder := folders.models / EMBEDDER.reference / "Q8_0").mkdir(parents=True)
    tiny_bert(folder / "model-Q8_0.gguf")
    async with launch() as user:
        user.engine.hold_embeddings = True
        await attach_notes(user)
        await user.sees("indexing 0%", "stop indexing")
        await user.until(lambda: user.engine._held)
        user.engine.release_embedding()
        await user.sees("indexing 13%")
        await user.press("escape")
        await user.loses_sight_of("indexing")


async def test_one_line_tells_of_an_edit_one_of_the_sources_and_one_that_nothing_fits(launch):
    async with launch() as user:
        await attach_notes(user)
        await user.ask("Rain?")
        assert user.line("passages read").split()[-1].startswith("+")
        Path("notes/rent.md").write_text("The rent is 950.")
        await user.ask("Rent?")
        await user.sees("↻ Updated: notes/rent.md (changed)")
        await user.click("[1] rent.md")
        await user.sees("The rent is 950.")
        await user.press("escape", "ctrl+n")
        await attach_notes(user)
        await user.ask("Zeppelins?")
        await user.sees("≡ notes/: nothing in 61 passages fits the question")


async def test_a_long_reading_shows_its_wait_first(launch):
    async with launch() as user:
        await attach_notes(user)
        speed = user.state.model.speed
        speed._prefill = speed._decode = 5
        await user.enter("Summarise this")
        await user.sees("Read it all?", "Reading all of notes/ takes about")
        await user.press("escape")
        await user.until(lambda: user.draft == "Summarise this")
        assert user.texts == []


async def test_a_persona_is_saved_with_its_attachments_and_brings_them(launch, folders):
    async with launch() as user:
        await attach_notes(user)
        await user.ask("Rent?")
        await user.enter("/save-persona Keeper")
        await user.sees("Saved the persona")
        await user.press("ctrl+n")
        await user.enter("/persona keeper")
        await user.until(lambda: user.attached == ["notes/"])
        await user.press("ctrl+x")
    persona = PersonaLibrary(folders.personas).load("keeper")
    assert persona == Persona("Keeper", model="plain", attach=(str(Path("notes").resolve()),))
    async with launch(persona=persona) as user:
        await user.until(lambda: user.attached == ["notes/"])
        await user.ask("Rent?")
        await user.press("ctrl+n")
        await user.until(lambda: user.attached == ["notes/"])


async def test_a_drafts_file_stays_current_when_the_conversation_is_saved_elsewhere(launch):
    Path("a.txt").write_text("MARCH")
    async with launch() as user:
        await user.ask("What is in pier.txt?")
        await user.enter("/attach a.txt")
        await user.until(lambda: user.attached)
        await user.enter("/save-as moved/chat.toml")
        await user.sees("now lives in")
        Path("a.txt").write_text("JULY")
        await user.ask("When?")
        await user.sees("Updated: a.txt (changed)")


async def test_a_lone_source_is_named_once_and_opens_with_a_click(launch):
    Path("pier.txt").write_text("It opens at nine.")
    async with launch(tools=("files",)) as user:
        await user.enter("/sources")
        await user.sees("No passages were given.")
        user.app.clear_notifications()
        await user.ask("What is in pier.txt?")
        assert user.line("sent from the working folder").count("pier.txt") == 1
        await user.click("sent from the working folder")
        await user.sees("It opens at nine.")
