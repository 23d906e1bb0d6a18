from termchat.core.conversation import Persona
from termchat.store.sessions.file import SessionFile
from termchat.store.settings.personas import PersonaLibrary

POET = Persona("Poet", "Rhyme.", "seeing", True, ("files",), {"temperature": 1.2})


async def test_the_present_settings_are_saved_and_come_back_by_name(launch, folders):
    async with launch() as user:
        await user.enter("/system Be brief.")
        await user.enter("/set top_k 7")
        await user.enter("/persona")
        await user.sees("Save the present settings")
        await user.press("enter")
        await user.enter("Terse")
        expected = Persona("Terse", "Be brief.", "plain", sampling={"top_k": 7})
        assert PersonaLibrary(folders.personas).load("terse") == expected
    async with launch(model="seeing") as user:
        await user.enter("/load terse")
        assert user.settings.values.as_persona("Terse") == expected
        await user.sees("Terse  plain")


async def test_a_conversation_keeps_what_it_was_given(launch, folders):
    library = PersonaLibrary(folders.personas)
    library.save(POET)
    async with launch() as user:
        await user.enter("/set top_k 7")
        await user.ask("Before", "A")
        await user.enter("/persona")
        await user.sees("Poet", "Rhyme.", "temperature 1.20", "files")
        await user.press("enter")
        await user.ask("After", "B")
        path = user.state.chat.saver.path
    library.save(Persona("Poet", "Changed."))
    async with launch(path) as user:
        assert user.settings.values.system == "Rhyme."
    top = SessionFile(path).read()
    assert (top.persona, top.tools, top.think, top.model) == ("Poet", ("files",), True, "seeing")
    assert top.sampling == {"temperature": 1.2}
    before = top.branch()[1]
    assert (before.system, before.sampling) == ("", {"top_k": 7})


async def test_saving_over_a_persona_asks_first(launch, folders):
    library = PersonaLibrary(folders.personas)
    library.save(POET)
    async with launch() as user:
        for key, system in (("escape", "Rhyme."), ("enter", None)):
            await user.enter("/save poet")
            await user.sees("named Poet already")
            await user.press(key)
            assert library.load("Poet").system == system


async def test_a_broken_persona_or_a_missing_model_spoils_nothing_else(launch, folders):
    PersonaLibrary(folders.personas).save(Persona("Roaming", "Travel.", "absent"))
    (folders.personas / "Broken.toml").write_text("system = [")
    async with launch() as user:
        await user.enter("/persona")
        await user.sees("cannot be read", "Roaming")
        await user.enter("roam")
        await user.reads("Roaming is in use, but not with its own model.")
        assert (user.state.chat.conversation.system, user.state.model.name) == ("Travel.", "plain")
        await user.enter("/persona none")
        assert (user.state.chat.conversation.system, user.state.status.persona) == (None, "")
